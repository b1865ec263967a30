"""Choosing a few looks that stand for many."""

import torch
from torch import Tensor


def farthest(points: Tensor, origins: Tensor, count: int, weights: Tensor | None = None) -> list[int]:
    """Farthest-point sampling: each row is farthest from `origins` and those before it, by weighted distance."""
    points, chosen = points.cpu(), list[int]()
    apart = torch.cdist(points, origins.cpu()).amin(dim=1)
    for _ in range(min(count, len(points))):
        merit = apart if weights is None else apart * weights
        chosen.append(int(merit.index_fill(0, torch.tensor(chosen).long(), -1).argmax()))
        apart = apart.minimum((points - points[chosen[-1]]).norm(dim=1))
    return chosen
