"""Work, as passes of single samples through the networks. Each method and attack prices itself with these."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Work:
    forward: float = 0
    trained: float = 0  # forward and backward
    decoded: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(*(own + more for own, more in zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, times: float) -> "Work":
        return Work(*(own * times for own in astuple(self)))


@dataclass(frozen=True)
class Cost:
    """Work that is always done, and the most that may come on top."""

    least: Work
    extra: Work = Work()

    @property
    def most(self) -> Work:
        return self.least + self.extra

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.least + other.least, self.extra + other.extra)


def generating(images: float, steps: int) -> Work:
    """Guidance takes two passes a step."""
    return Work(2 * images * steps, 0, images)
