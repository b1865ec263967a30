"""Losses on a network's predictions: against the truth, or against a teacher under another condition."""

from collections.abc import Sequence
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


def distillation_loss(
    student: Denoiser, teacher: Denoiser, lessons: Sequence[Lesson], step: Step, focus: float
) -> Tensor:
    """The weighted sum of the lessons' mean squared errors, from one pass through each network."""
    latents = torch.cat([lesson.latents for lesson in lessons])
    noise, times = step.noise(student, len(latents), focus)
    noisy = student.add_noise(latents, noise, times)
    with torch.no_grad():
        wanted = teacher.predict(noisy, times, torch.cat([lesson.meant for lesson in lessons]))
    predicted = student.predict(noisy, times, torch.cat([lesson.shown for lesson in lessons]))
    errors = F.mse_loss(predicted, wanted, reduction="none").split([len(lesson.latents) for lesson in lessons])
    return torch.stack([lesson.weight * error.mean() for lesson, error in zip(lessons, errors, strict=True)]).sum()
