"""The loss. It sees only latents, conditions and a denoiser's estimates of clean latents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from ...models.denoiser import Denoiser


@dataclass(frozen=True)
class Exercises:
    """The student sees `latents` under `shown`. It must estimate what the teacher does for `partners` under `meant`.

    Both get the same noise, and `beyond` is added to the answer. To keep something, make it its own partner.
    """

    latents: Tensor
    partners: Tensor
    shown: Tensor
    meant: Tensor
    noise: Tensor
    times: Tensor
    beyond: Tensor

    def __len__(self) -> int:
        return len(self.latents)

    @classmethod
    def joined(cls, parts: Sequence["Exercises"]) -> "Exercises":
        return cls(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def passes(self, size: int) -> Iterator[tuple[slice, "Exercises"]]:
        for start in range(0, len(self), size):
            rows = slice(start, start + size)
            yield rows, Exercises(*(getattr(self, field.name)[rows] for field in fields(self)))

    @torch.no_grad()
    def answers(self, teacher: Denoiser) -> Tensor:
        noisy = teacher.add_noise(self.partners, self.noise, self.times)
        return teacher.estimate(noisy, self.times, self.meant) + self.beyond

    def attempts(self, student: Denoiser) -> Tensor:
        return student.estimate(student.add_noise(self.latents, self.noise, self.times), self.times, self.shown)


def distances(first: Tensor, second: Tensor) -> Tensor:
    """The mean squared difference of each pair of latents."""
    return (first - second).square().flatten(1).mean(dim=1)
