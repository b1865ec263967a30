"""The retain set: what must stay as it was."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...models.condition import Condition
from ...models.denoiser import Denoiser
from ...models.sampling import guide
from ...training.distillation import DistillationBatch, distances
from ...training.loop import Step
from ..retaining import Retained

BLANK_EVERY = 6  # guidance subtracts the blank condition's estimate, so drift there changes every image
HELD_OUT_EVERY = 10
FOCUS = 1.0
RECOGNISABLE = (0.2, 0.7)  # the times at which an image says more than its prompt
CHECKED = 128


@dataclass(frozen=True)
class RetainSet:
    """An image that drifts comes up more often. Some never train, and show what users will see."""

    model: Denoiser
    images: Retained
    shares: Tensor  # each image's, of a batch before drift is taken into account
    guidance: float

    @classmethod
    def of(cls, model: Denoiser, groups: Sequence[tuple[Retained, float]], guidance: float) -> "RetainSet":
        """From groups of images, each with its share."""
        groups = [(images, share) for images, share in groups if len(images)]
        shares = torch.cat([torch.full([len(images)], share / len(images)) for images, share in groups])
        return cls(model, Retained.cat([images for images, _ in groups]), shares, guidance)

    def batch(self, count: int, drifts: Sequence[float], step: Step) -> tuple[DistillationBatch, list[int]]:
        """A batch, and the image of each row."""
        batch, rows = self._sampled(self.shares * torch.tensor(drifts) * ~self._held_out, count, step)
        return batch.under(torch.arange(count) % BLANK_EVERY == step.index % BLANK_EVERY, self.model.blank), rows

    def under(self, adversarial: Condition, ignored: bool, step: Step) -> DistillationBatch:
        """Without this row, the student would give the replacement for any unfamiliar prompt, whatever the image.

        The teacher has the same condition or, if that is to be `ignored`, the image's own.
        """
        batch, _ = self._sampled(self.shares * ~self._held_out, 1, step)
        times = torch.full_like(batch.times, step.uniform(*RECOGNISABLE))
        teacher = batch.teacher_condition if ignored else adversarial
        return replace(batch, student_condition=adversarial, teacher_condition=teacher, times=times)

    @torch.no_grad()
    def distance(self, student: Denoiser | None, seed: int) -> float:
        """From the teacher's clean estimates to the student's or, without one, to the truth."""
        batch, _ = self.batch(CHECKED, [1.0] * len(self.images), Step.seeded(seed, "override/drift"))
        found = []
        for part in (batch[rows] for rows in self.model.passes(CHECKED)):
            other = part.outputs(student, "estimates") if student else part.student_latents
            found.append(distances(other, part.targets(self.model, "estimates")))
        return torch.cat(found).mean().item()

    @torch.no_grad()
    def guided_distance(self, student: Denoiser, seed: int) -> float:
        """The same on the held-out images and under guidance, which multiplies what its branches do not share."""
        odds = self.shares * self._held_out if self._held_out.any() else self.shares
        batch, _ = self._sampled(odds, CHECKED // 2, Step.seeded(seed, "override/guided-drift"))

        def guided(model: Denoiser, part: DistillationBatch) -> Tensor:
            blank = replace(part, student_condition=model.blank.expand(len(part)))
            return guide(blank.outputs(model, "estimates"), part.outputs(model, "estimates"), self.guidance)

        parts = (batch[rows] for rows in self.model.passes(len(batch)))
        return torch.cat([distances(guided(student, part), guided(self.model, part)) for part in parts]).mean().item()

    @property
    def _held_out(self) -> Tensor:
        return torch.arange(len(self.images)) % HELD_OUT_EVERY == HELD_OUT_EVERY - 1

    def _sampled(self, odds: Tensor, count: int, step: Step) -> tuple[DistillationBatch, list[int]]:
        rows = torch.multinomial(odds, count, replacement=True, generator=step.generator).tolist()
        return self.images[rows].batch().noised(*step.noise(self.model, count, FOCUS)), rows
