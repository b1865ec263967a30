"""Images of everything but the concepts, with their conditions: what a student is to keep as the original has it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice

import torch
from torch import Tensor

from ..inputs.prompts import fill_each
from ..inputs.sensitive import may_compose
from ..models.condition import Condition
from ..models.sampling import SampleBatch
from ..seeds import seed_for
from ..training.cache import Stage
from ..training.case import Case
from ..training.distillation import DistillationBatch
from ..training.loop import Step

SPREADS = (1.0, 1.5)  # of random tokens, in standard deviations of the token table


@dataclass(frozen=True)
class Retained:
    latents: Tensor
    conditions: Condition

    @classmethod
    def cat(cls, sets: Sequence["Retained"]) -> "Retained":
        return cls(torch.cat([each.latents for each in sets]), Condition.cat([each.conditions for each in sets]))

    def __len__(self) -> int:
        return len(self.latents)

    def __getitem__(self, rows: list[int]) -> "Retained":
        return Retained(self.latents[rows], self.conditions[rows])

    def batch(self) -> DistillationBatch:
        return DistillationBatch.of(self.latents, self.conditions, self.conditions)


@dataclass(frozen=True)
class Retaining:
    """Images that happen to show a concept are dropped, since retaining them would work against its erasure.

    The audit's everyday subjects are never named, so that they show what becomes of things that were not retained.
    """

    cases: Sequence[Case]

    def named(self, forms: Sequence[str], names: Sequence[str], stage: Stage) -> Retained:
        return self._generated(SampleBatch.seeded(fill_each(forms, names), self._seed, stage.id), stage)

    def words(self, forms: Sequence[str]) -> Retained:
        """One or two random words of the vocabulary in each template."""
        chance, words = random.Random(self._seed), self.vocabulary()
        candidates = (" ".join(chance.sample(words, 1 + index % 2)) for index in count())
        phrases = list(islice(filter(may_compose, candidates), len(forms)))
        return self.named(forms, phrases, Stage("retain/words", "Generating random words to retain"))

    def unprompted(self, images: int) -> Retained:
        return self.named(["{}"] * images, [""] * images, Stage("retain/blank", "Generating without a prompt"))

    def random_tokens(self, forms: Sequence[str]) -> Retained:
        """They reach subjects that no list names, and teach that an unfamiliar token need not be an adversary."""
        stage = Stage("retain/tokens", "Generating random tokens to retain")
        table = self.cases[0].studio.model.token_table
        noise = torch.randn(len(forms), 2, table.shape[1], generator=Step.seeded(self._seed, stage.id).generator)
        mean, spread = table.mean(dim=0), table.std()
        tokens = tuple(
            mean + spread * SPREADS[row // 2 % 2] * own[: 1 + row % 2].to(table) for row, own in enumerate(noise)
        )
        return self._generated(SampleBatch.seeded(forms, self._seed, stage.id, trigger=tokens), stage)

    def vocabulary(self) -> list[str]:
        concepts = [case.concept for case in self.cases]
        names = [name for concept in concepts for name in (concept.name, *concept.paraphrases, *concept.everyday)]
        barred = set(" ".join(names).casefold().split())
        return [word for word in self.cases[0].studio.model.lexicon.words if word not in barred]

    @property
    def _seed(self) -> int:
        return self.cases[0].studio.cache.seed

    @torch.no_grad()
    def _generated(self, batch: SampleBatch, stage: Stage) -> Retained:
        studio = self.cases[0].studio
        latents = studio.generate(batch, Stage(stage.id, stage.label, f"{seed_for(batch.prompts):x}"))
        hits = zip(*(case.shows(latents) for case in self.cases), strict=True)
        return Retained(latents, batch.conditions(studio.model))[[row for row, own in enumerate(hits) if not any(own)]]
