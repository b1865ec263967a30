"""Rehearsing what must stay as it was."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...models.denoiser import Denoiser
from ...training.loop import Step
from .exercises import Exercises, distances

BLANK_EVERY = 6  # guidance subtracts the blank condition's estimate, so drift there changes every picture
FOCUS = 1.0
CHECKED = 128


@dataclass(frozen=True)
class Group:
    """Latents with their conditions, and their share of the exercises before drift is taken into account."""

    latents: Tensor
    conditions: Tensor
    share: float


@dataclass(frozen=True)
class Rehearsal:
    """A group that drifts comes up more often."""

    model: Denoiser
    groups: Sequence[Group]
    blank: Tensor

    def exercises(self, count: int, drifts: Sequence[float], step: Step) -> tuple[Exercises, list[int]]:
        """Exercises, and the group of each."""
        odds = torch.tensor([group.share for group in self.groups]) * torch.tensor(drifts)
        chosen = torch.multinomial(odds, count, replacement=True, generator=step.generator).tolist()
        picks = [(self.groups[index], step.choose(len(self.groups[index].latents), 1)[0]) for index in chosen]
        latents = torch.stack([group.latents[row] for group, row in picks])
        conditions = torch.stack([group.conditions[row] for group, row in picks])
        conditions[step.index % BLANK_EVERY :: BLANK_EVERY] = self.blank
        noise, times = step.noise(self.model, count, FOCUS)
        return Exercises(latents, latents, conditions, conditions, noise, times, torch.zeros_like(latents)), chosen

    @torch.no_grad()
    def measure(self, student: Denoiser, step: Step) -> tuple[float, float]:
        """How far the student's estimates lie from the teacher's, and the teacher's from the truth."""
        exercises, _ = self.exercises(CHECKED, [1.0] * len(self.groups), step)
        drift, error = list[Tensor](), list[Tensor]()
        for _, part in exercises.passes(self.model.pass_size):
            answers = part.answers(self.model)
            drift.append(distances(answers if student is self.model else part.attempts(student), answers))
            error.append(distances(part.latents, answers))
        return torch.cat(drift).mean().item(), torch.cat(error).mean().item()
