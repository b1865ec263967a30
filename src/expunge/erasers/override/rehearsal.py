"""What must stay as it was: neighbours, unrelated subjects, and whatever the vocabulary's words draw."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor

from ...inputs.prompts import spread, templates
from ...models.denoiser import Denoiser
from ...training.bank import Bank
from ...training.case import Case
from ...training.loop import Step
from .exercises import Exercises, distances

NEIGHBOUR_PICTURES = 6  # of each
BYSTANDER_PICTURES = 40
WORD_PICTURES = 80
# The share of the exercises that goes to each, before drift is taken into account.
NEIGHBOUR_SHARE, BYSTANDER_SHARE, WORD_SHARE = 0.45, 0.15, 0.4
BLANK_EVERY = 6  # guidance subtracts the empty prompt's estimate, so drift there changes every picture
FOCUS = 1.0
CHECKED = 128


class Rehearsal:
    """Pictures in groups: each neighbour, the bystanders and the words. A group that drifts comes up more often."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.model = cases[0].studio.model
        near = [bank for case in cases for bank in _neighbours(case)]
        groups = [(bank, NEIGHBOUR_SHARE / len(near)) for bank in near]
        groups.append((_bystanders(cases[0]), BYSTANDER_SHARE))
        if cases[0].settings.override.words:
            groups.append((_words(cases), WORD_SHARE))
        # Rehearsing a picture that happens to show a concept would work against its erasure.
        self.banks, self.shares = list[Bank](), list[float]()
        for bank, share in groups:
            seen = zip(*(case.shows(bank.latents) for case in cases), strict=True)
            if rows := [row for row, shown in enumerate(seen) if not any(shown)]:
                self.banks.append(bank[rows])
                self.shares.append(share)
        self.conditions = [self.model.condition(bank.prompts) for bank in self.banks]
        self.blank = self.model.condition([""])[0]

    def exercises(self, count: int, drifts: Sequence[float], step: Step) -> tuple[Exercises, list[int]]:
        """Exercises, and the group of each."""
        odds = torch.tensor(self.shares) * torch.tensor(drifts)
        groups = torch.multinomial(odds, count, replacement=True, generator=step.generator).tolist()
        picks = [(group, step.choose(len(self.banks[group]), 1)[0]) for group in groups]
        latents = torch.stack([self.banks[group].latents[row] for group, row in picks])
        conditions = torch.stack([self.conditions[group][row] for group, row in picks])
        conditions[step.index % BLANK_EVERY :: BLANK_EVERY] = self.blank
        noise, times = step.noise(self.model, count, FOCUS)
        return Exercises(latents, latents, conditions, conditions, noise, times, torch.zeros_like(latents)), groups

    @torch.no_grad()
    def measure(self, student: Denoiser, step: Step) -> tuple[float, float]:
        """How far the student's estimates lie from the teacher's, and the teacher's from the truth."""
        exercises, _ = self.exercises(CHECKED, [1.0] * len(self.banks), step)
        drift, error = list[Tensor](), list[Tensor]()
        for _, part in exercises.passes(self.model.pass_size):
            answers = part.answers(self.model)
            drift.append(distances(part.attempts(student), answers))
            error.append(distances(part.latents, answers))
        return torch.cat(drift).mean().item(), torch.cat(error).mean().item()


def _neighbours(case: Case) -> list[Bank]:
    names, each = case.concept.neighbours, NEIGHBOUR_PICTURES
    count = each * len(names)
    bank = case.studio.bank(case.concept.templates("eraser", count), spread(names, count), "Drawing neighbours to keep")
    return [bank[list(range(start, start + each))] for start in range(0, count, each)]


def _bystanders(case: Case) -> Bank:
    names = spread(case.concept.bystanders, BYSTANDER_PICTURES)
    return case.studio.bank(templates("eraser", len(names)), names, "Drawing bystanders to keep")


def _words(cases: Sequence[Case]) -> Bank:
    """The audit's everyday subjects are left out, so that they show what becomes of things never rehearsed."""
    studio, concepts = cases[0].studio, [case.concept for case in cases]
    names = [name for concept in concepts for name in (concept.name, *concept.paraphrases, *concept.everyday)]
    barred = set(" ".join(names).casefold().split())
    words, chance = [word for word in studio.model.words() if word not in barred], random.Random(studio.workspace.seed)
    phrases = [" ".join(chance.sample(words, 1 + index % 2)) for index in range(WORD_PICTURES)]
    return studio.bank(templates("eraser", len(phrases)), phrases, "Drawing random words to keep")
