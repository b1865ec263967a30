"""Losses on a network's predictions: against the truth, or against a teacher under another condition."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.denoiser import Denoiser
from .loop import Step


@dataclass(frozen=True)
class Lesson:
    """On noised `latents`, the student under `shown` should predict what the teacher does under `meant`."""

    latents: Tensor
    shown: Tensor
    meant: Tensor
    weight: float = 1.0


def denoising_loss(model: Denoiser, latents: Tensor, condition: Tensor, noise: Tensor, times: Tensor) -> Tensor:
    """The loss that the model was trained on."""
    prediction = model.predict(model.add_noise(latents, noise, times), times, condition)
    return F.mse_loss(prediction, model.target(latents, noise, times))


def distillation_terms(
    student: Callable[[], Denoiser], teacher: Denoiser, lessons: Sequence[Lesson], step: Step, focus: float
) -> Iterator[Tensor]:
    """The weighted sum of the lessons' mean squared errors, in as few passes as memory allows.

    Each pass has a graph of its own, so it asks for the student anew.
    """
    latents, shown, meant = (
        torch.cat(each) for each in zip(*((e.latents, e.shown, e.meant) for e in lessons), strict=True)
    )
    weights = latents.new_tensor([each.weight / len(each.latents) for each in lessons for _ in each.latents])
    noise, times = step.noise(teacher, len(latents), focus)
    noisy = teacher.add_noise(latents, noise, times)
    for rows in teacher.passes(len(latents)):
        with torch.no_grad():
            wanted = teacher.predict(noisy[rows], times[rows], meant[rows])
        errors = F.mse_loss(student().predict(noisy[rows], times[rows], shown[rows]), wanted, reduction="none")
        yield errors.flatten(1).mean(dim=1) @ weights[rows]
