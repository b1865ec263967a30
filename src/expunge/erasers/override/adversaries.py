"""The soft tokens that search for a concept while it is being erased."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...inputs.prompts import cycle
from ...models.text_to_image import TextToImage
from ...training.distillation import distances
from ...training.loop import Step
from .pairs import Pairs

FOCUS = 1.0
JITTER = 0.3  # of a start from a word, in standard deviations of the token table
LIFE = 250  # steps, by which an adversary has settled where the student already resists
REMEMBER_EVERY = 10
LEAST_ODDS = 0.3  # of a search that has failed, against 1 more for one that always succeeds


@dataclass(frozen=True)
class Search:
    """Where an adversary looks: for these images, and at no time before `earliest`."""

    label: str
    pairs: Pairs
    earliest: float = 0.0


@dataclass(frozen=True)
class Adversary:
    token: Tensor
    search: int


@dataclass(frozen=True)
class Pool:
    """One concept's adversaries. The loop trains `tokens`, and saves `notes` with them."""

    tokens: list[Tensor]
    notes: dict[str, Any]

    @staticmethod
    def first_notes(adversaries: int, searches: int) -> dict[str, Any]:
        return {"age": 0, "searches": cycle(range(searches), adversaries), "rates": [1.0] * searches, "past": []}

    @property
    def adversaries(self) -> list[Adversary]:
        return list(map(Adversary, self.tokens, self.notes["searches"]))

    def advance(self, model: TextToImage, words: Sequence[str], step: Step) -> None:
        """They restart in turn."""
        notes = self.notes
        notes["age"] += 1
        for slot, each in enumerate(self.adversaries):
            if notes["age"] % REMEMBER_EVERY == 0:
                self._remember(each)
            if (notes["age"] + slot * LIFE // len(self.tokens)) % LIFE == 0:
                search = self._next_search(slot, step)
                self._put(slot, Adversary(fresh_token(model, words, len(each.token), step), search))

    def recalled(self, step: Step) -> Adversary | None:
        """A past one, since a student that meets only the latest reopens the ways that it had closed."""
        past = self.notes["past"]
        return Adversary(*past[step.choose(len(past), 1)[0]]) if past else None

    def recruit(self, found: Sequence[Adversary], rates: Sequence[float]) -> None:
        """A trial's tokens, with how often each gave the concept. One that did takes over in its own search."""
        self.notes["rates"] = list(rates)
        for each, rate in zip(found, rates, strict=True):
            if rate and self.tokens:
                self._put(each.search % len(self.tokens), each)

    def _next_search(self, slot: int, step: Step) -> int:
        """A search that is left alone reopens, so each keeps an adversary. The rest go where the last trial won."""
        rates = self.notes["rates"]
        if slot < len(rates) <= len(self.tokens):
            return slot
        return int(torch.multinomial(LEAST_ODDS + torch.tensor(rates), 1, generator=step.generator))

    def _remember(self, adversary: Adversary) -> None:
        self.notes["past"].append((adversary.token.detach().clone(), adversary.search))

    @torch.no_grad()
    def _put(self, slot: int, adversary: Adversary) -> None:
        self.tokens[slot].copy_(adversary.token)
        self.notes["searches"][slot] = adversary.search


def inversion_step(
    student: TextToImage, tokens: Sequence[Tensor], pairs: Pairs, earliest: Sequence[float], step: Step
) -> Generator[Tensor, None, tuple[Tensor, Tensor]]:
    """Yields the denoising loss of each token's image. It returns the student's clean estimates, and their times."""
    images, estimates = pairs.images, []
    noise, times = step.noise(student, len(tokens), FOCUS)
    times = times.new_tensor(earliest).lerp(torch.ones_like(times), times)
    for rows in student.passes(len(tokens)):
        clean, own = images.latents[rows], times[rows]
        noisy = student.add_noise(clean, noise[rows], own)
        prediction = student.predict(noisy, own, student.soft_condition(images.templates[rows], tokens[rows]))
        estimates.append(student.schedule.clean(noisy, prediction.detach(), own))
        yield distances(prediction, student.schedule.target(clean, noise[rows], own)).sum()
    return torch.cat(estimates), times


def fresh_token(model: TextToImage, words: Sequence[str], vectors: int, step: Step) -> Tensor:
    """Near one of `words` half the time, and else anywhere."""
    table, (choice,) = model.token_table, step.choose(2 * len(words), 1)
    noise = table.std() * torch.randn(vectors, table.shape[1], generator=step.generator).to(table)
    return model.word_vectors(words[choice], vectors) + JITTER * noise if choice < len(words) else noise
