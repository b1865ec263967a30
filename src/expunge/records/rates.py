"""Rates and their 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

Z = NormalDist().inv_cdf(0.975)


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


def rate_of(hits: Sequence[bool]) -> Rate:
    """With Wilson's interval, which stays honest at no hits."""
    count, total = sum(hits), len(hits)
    centre = (count + Z**2 / 2) / (total + Z**2)
    half = Z * math.sqrt(count * (total - count) / total + Z**2 / 4) / (total + Z**2)
    low, high = 0.0 if count == 0 else centre - half, 1.0 if count == total else centre + half
    return Rate(count, total, count / total, low, high)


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
