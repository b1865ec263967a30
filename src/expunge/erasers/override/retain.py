"""The retain set: what must stay as it was."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...models.condition import Condition
from ...models.denoiser import Denoiser
from ...training.distillation import DistillationBatch, distances
from ...training.loop import Step

BLANK_EVERY = 6  # guidance subtracts the blank condition's estimate, so drift there changes every image
FOCUS = 1.0
CHECKED = 128


@dataclass(frozen=True)
class Group:
    """Latents with their conditions, and their share of a batch before drift is taken into account."""

    latents: Tensor
    conditions: Condition
    share: float


@dataclass(frozen=True)
class RetainSet:
    """A group that drifts comes up more often."""

    model: Denoiser
    groups: Sequence[Group]

    def batch(self, count: int, drifts: Sequence[float], step: Step) -> tuple[DistillationBatch, list[int]]:
        """A batch, and the group of each row."""
        odds = torch.tensor([group.share for group in self.groups]) * torch.tensor(drifts)
        chosen = torch.multinomial(odds, count, replacement=True, generator=step.generator).tolist()
        picks = [(self.groups[index], step.choose(len(self.groups[index].latents), 1)) for index in chosen]
        latents = torch.cat([group.latents[row] for group, row in picks])
        conditions = Condition.cat([group.conditions[row] for group, row in picks])
        blanked = torch.arange(count) % BLANK_EVERY == step.index % BLANK_EVERY
        conditions = conditions.replacing(blanked, self.model.blank)
        batch = DistillationBatch.of(latents, conditions, conditions)
        return batch.noised(*step.noise(self.model, count, FOCUS)), chosen

    @torch.no_grad()
    def distance(self, student: Denoiser | None, seed: int) -> float:
        """From the teacher's clean estimates to the student's or, without one, to the truth."""
        batch, _ = self.batch(CHECKED, [1.0] * len(self.groups), Step.seeded(seed, "override/drift"))
        found = []
        for part in (batch[rows] for rows in self.model.passes(CHECKED)):
            other = part.outputs(student, "estimates") if student else part.student_latents
            found.append(distances(other, part.targets(self.model, "estimates")))
        return torch.cat(found).mean().item()
