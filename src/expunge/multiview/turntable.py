"""Generating an object's views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..models.condition import Condition
from ..models.novel_view import NovelView
from ..models.sampling import PLAIN, SamplerOptions, sample
from ..progress import track
from ..seeds import seed_for
from ..settings.schema import Sampling, Views
from ..training.cache import Cache, Stage


@dataclass(frozen=True)
class Cameras:
    """Degrees to the right of, and above, where the object's own image was taken from."""

    turns: Tensor
    tilts: Tensor

    @classmethod
    def level(cls, turns: Tensor) -> "Cameras":
        return cls(turns, torch.zeros_like(turns))

    @classmethod
    def rings(cls, turns: Tensor, tilts: Sequence[float]) -> "Cameras":
        return cls(turns.repeat(len(tilts)), torch.tensor(tilts).float().repeat_interleave(len(turns)))

    def __len__(self) -> int:
        return len(self.turns)

    def __getitem__(self, rows: Tensor | list[int] | slice) -> "Cameras":
        return Cameras(self.turns[rows], self.tilts[rows])

    def __add__(self, other: "Cameras") -> "Cameras":
        return Cameras(torch.cat([self.turns, other.turns]), torch.cat([self.tilts, other.tilts]))


FRONT = Cameras.level(torch.zeros(1))


@dataclass(frozen=True)
class Turntable:
    """A model that generates views, with its stage cache."""

    model: NovelView
    sampling: Sampling
    views: Views
    cache: Cache

    def on(self, model: NovelView) -> "Turntable":
        return replace(self, model=model)

    def condition(self, embedded: Tensor, cameras: Cameras, taken: Cameras = FRONT) -> Condition:
        """For views from `cameras`, given one image or one for each, which were taken from `taken`."""
        turns, tilts = cameras.turns - taken.turns, cameras.tilts - taken.tilts
        return self.model.condition(embedded, turns, tilts, self.views.elevation + taken.tilts)

    def sample(self, condition: Condition, seeds: Sequence[int], label: str, options: SamplerOptions = PLAIN) -> Tensor:
        latents = []
        for start in track(range(0, len(seeds), self.sampling.batch), label):
            rows = slice(start, start + self.sampling.batch)
            latents.append(sample(self.model, condition[rows], seeds[rows], self.sampling, options[rows]))
        return torch.cat(latents)

    def generate(self, condition: Condition, stage: Stage) -> Tensor:
        """The variants of a stage start from the same noise, row for row."""
        seeds = [seed_for(self.cache.seed, stage.id, row) for row in range(len(condition))]
        return self.cache.keep(stage, lambda: self.sample(condition, seeds, stage.label))

    def images(self, condition: Condition, stage: Stage) -> Tensor:
        return self.model.decode(self.generate(condition, stage))
