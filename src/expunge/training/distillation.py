"""The loss that both papers share: show a student one condition, and train it toward a teacher under another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.condition import Condition
from ..models.denoiser import Denoiser

# The network's own predictions, or the clean latents that they imply, which mean the same in every family.
type Compared = Literal["predictions", "estimates"]


@dataclass(frozen=True)
class DistillationBatch:
    """Both networks get the same noise. To retain something, give them the same latents and condition."""

    student_latents: Tensor
    student_condition: Condition
    teacher_latents: Tensor
    teacher_condition: Condition
    offsets: Tensor  # added to the teacher's output
    weights: Tensor
    noise: Tensor
    times: Tensor

    @classmethod
    def of(cls, latents: Tensor, student: Condition, teacher: Condition, weight: float = 1.0) -> "DistillationBatch":
        """The same latents for both, as yet without noise. `weight` is that of the mean error."""
        zeros, weights = torch.zeros_like(latents), latents.new_full([len(latents)], weight / len(latents))
        return cls(latents, student, latents, teacher, zeros, weights, zeros, torch.zeros_like(weights))

    @classmethod
    def cat(cls, batches: Sequence["DistillationBatch"]) -> "DistillationBatch":
        columns: list[list[Any]] = [[getattr(each, field.name) for each in batches] for field in fields(cls)]
        joined: list[Any] = [(Condition.cat if isinstance(c[0], Condition) else torch.cat)(c) for c in columns]
        return cls(*joined)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: slice) -> "DistillationBatch":
        return DistillationBatch(*(getattr(self, field.name)[rows] for field in fields(self)))

    def noised(self, noise: Tensor, times: Tensor) -> "DistillationBatch":
        return replace(self, noise=noise, times=times)

    def under(self, mask: Tensor, condition: Condition) -> "DistillationBatch":
        """With `condition` for both networks in the rows of `mask`."""
        student, teacher = (
            each.replacing(mask, condition) for each in (self.student_condition, self.teacher_condition)
        )
        return replace(self, student_condition=student, teacher_condition=teacher)

    def weighted(self, factor: float) -> "DistillationBatch":
        return replace(self, weights=factor * self.weights)

    @torch.no_grad()
    def targets(self, teacher: Denoiser, compared: Compared) -> Tensor:
        return self._output(teacher, self.teacher_latents, self.teacher_condition, compared) + self.offsets

    def outputs(self, student: Denoiser, compared: Compared) -> Tensor:
        return self._output(student, self.student_latents, self.student_condition, compared)

    def _output(self, model: Denoiser, latents: Tensor, condition: Condition, compared: Compared) -> Tensor:
        run = model.predict if compared == "predictions" else model.estimate
        return run(model.add_noise(latents, self.noise, self.times), self.times, condition)


def distillation_terms(
    student: Callable[[], Denoiser],
    teacher: Denoiser,
    batch: DistillationBatch,
    compared: Compared = "predictions",
    errors: list[Tensor] | None = None,
) -> Iterator[Tensor]:
    """The weighted squared error, in as few passes as memory allows. Each row's own is added to `errors`.

    Each pass has a graph of its own, so it asks for the student anew.
    """
    for part in (batch[rows] for rows in teacher.passes(len(batch))):
        targets = part.targets(teacher, compared)
        error = distances(part.outputs(student(), compared), targets)
        if errors is not None:
            errors.append(error.detach())
        yield error @ part.weights


def distances(first: Tensor, second: Tensor) -> Tensor:
    """The mean squared difference of each pair of latents."""
    return F.mse_loss(first, second, reduction="none").flatten(1).mean(dim=1)


def denoising_loss(model: Denoiser, latents: Tensor, condition: Condition, noise: Tensor, times: Tensor) -> Tensor:
    """The loss that the model was trained on, summed over the samples."""
    prediction = model.predict(model.add_noise(latents, noise, times), times, condition)
    return F.mse_loss(prediction, model.schedule.target(latents, noise, times)) * len(latents)
