"""What every judge offers."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from .. import processes
from ..models.denoiser import Denoiser

CHUNK = 64


class Judge(Protocol):
    name: str

    def scores(self, images: Tensor, labels: Sequence[str]) -> Tensor:
        """How plainly each image shows its label. A score above zero is a hit."""
        ...


def is_blank(images: Tensor) -> Tensor:
    return images.flatten(2).float().std(dim=2).amax(dim=1) < 1


def score_latents(judge: Judge, model: Denoiser, latents: Tensor, labels: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Each image's score, and whether it is blank. Few images are held at once."""
    scores, blank = [], []
    for start in range(0, len(latents), CHUNK):
        images = model.decode(latents[start : start + CHUNK])
        scores.append(judge.scores(images, labels[start : start + CHUNK]))
        blank.append(is_blank(images))
    # Processes whose scores differed in the last bit could take different paths.
    return processes.by_leader(lambda: (torch.cat(scores), torch.cat(blank)))


def hits(judge: Judge, model: Denoiser, latents: Tensor, label: str) -> list[bool]:
    return (score_latents(judge, model, latents, [label] * len(latents))[0] > 0).tolist()
