"""Angles round an object, in degrees."""

import torch
from torch import Tensor


def wrapped(angles: Tensor) -> Tensor:
    """Into (-180, 180]."""
    return 180 - (180 - angles) % 360


def apart(first: Tensor, second: Tensor) -> Tensor:
    return wrapped(first - second).abs()


def ring(count: int) -> Tensor:
    """Evenly spaced, from the front."""
    return wrapped(torch.arange(count) * 360 / count)


def training_angles(interval: float) -> Tensor:
    return ring(round(360 / interval))


def held_out_angles(interval: float, count: int, generator: torch.Generator) -> Tensor:
    """Spread round the circle, each at least a quarter of the interval from every training angle."""
    places = round(360 / interval)
    gaps = ((torch.arange(count) + torch.rand(count, generator=generator)) * places / count).floor()
    return wrapped((gaps + 0.25 + 0.5 * torch.rand(count, generator=generator)) * 360 / places)


def within(angles: Tensor, span: tuple[float, float] | None, margin: float = 0.0) -> Tensor:
    """Whether each lies in a range that turns right from its first end. No range is the whole circle."""
    if span is None:
        return torch.ones_like(angles, dtype=torch.bool)
    return (angles - span[0] + margin) % 360 <= (span[1] - span[0]) % 360 + 2 * margin
