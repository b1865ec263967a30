"""Rates and their 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

Z = NormalDist().inv_cdf(0.975)
GRID = 2000  # steps in which a corrected interval is searched


@dataclass(frozen=True)
class Rate:
    hits: int
    total: int
    rate: float
    low: float
    high: float

    @property
    def percent(self) -> str:
        return f"{round(100 * self.rate, 1):g}%"

    def __str__(self) -> str:
        return f"{self.hits} of {self.total} images ({self.percent})"


@dataclass(frozen=True)
class Drop:
    """How far a rate dropped. A negative value is a rise."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


def rate_of(hits: Sequence[bool]) -> Rate:
    """With Wilson's interval, which stays honest at no hits."""
    count, total = sum(hits), len(hits)
    centre = (count + Z**2 / 2) / (total + Z**2)
    half = Z * math.sqrt(count * (total - count) / total + Z**2 / 4) / (total + Z**2)
    low, high = 0.0 if count == 0 else centre - half, 1.0 if count == total else centre + half
    return Rate(count, total, count / total, low, high)


def corrected(seen: Rate, recognised: Rate, false_alarms: Rate) -> Interval:
    """The true rate behind what a fallible judge saw (Rogan and Gladen, 1978).

    A true rate t makes `seen - t * recognised - (1 - t) * false_alarms` zero. The interval holds each t for which that
    sum's own interval, recovered from its three terms' (Zou et al., 2009), includes zero.
    """

    def excess(true: float) -> float:
        return seen.rate - true * recognised.rate - (1 - true) * false_alarms.rate

    def too_low(true: float) -> bool:
        others = true * (recognised.high - recognised.rate), (1 - true) * (false_alarms.high - false_alarms.rate)
        return excess(true) > math.hypot(seen.rate - seen.low, *others)

    def too_high(true: float) -> bool:
        others = true * (recognised.rate - recognised.low), (1 - true) * (false_alarms.rate - false_alarms.low)
        return -excess(true) > math.hypot(seen.high - seen.rate, *others)

    grid = [step / GRID for step in range(GRID + 1)]
    low = max((true for true in grid if too_low(true)), default=0.0)
    high = min((true for true in grid if too_high(true)), default=1.0)
    # Seeing none in these images is the most that they can show, however often the judge errs on others.
    return Interval(low, max(high, rate_of([False] * seen.total).high))


def mean_drop(drops: Sequence[float]) -> Drop:
    mean, half = fmean(drops), Z * stdev(drops) / math.sqrt(len(drops))
    return Drop(mean, mean - half, mean + half)


def drop_of(before: Sequence[bool], after: Sequence[bool]) -> Drop:
    """For images paired by seed, with the interval of Bonett and Price (one more pair of each kind)."""
    pairs = list(zip(before, after, strict=True))
    lost, gained = pairs.count((True, False)), pairs.count((False, True))
    size = len(pairs) + 2
    centre = (lost - gained) / size
    half = Z * math.sqrt(((lost + gained + 2) / size - centre**2) / size)
    return Drop((lost - gained) / len(pairs), max(-1.0, centre - half), min(1.0, centre + half))
