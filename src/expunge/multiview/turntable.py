"""Drawing an object's views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..models.novel_view import NovelView
from ..models.sampling import Route, sample
from ..progress import track
from ..seeds import seed_for
from ..settings.schema import Sampling, Views
from ..training.workspace import Workspace


@dataclass(frozen=True)
class Cameras:
    """Degrees to the right of, and above, where the object's own picture was taken from."""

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
    """A model that draws views into a workspace."""

    model: NovelView
    sampling: Sampling
    views: Views
    workspace: Workspace

    def condition(self, embedded: Tensor, cameras: Cameras, taken: Cameras = FRONT) -> Tensor:
        """For views from `cameras`, given one picture or one for each, which were taken from `taken`."""
        turns, tilts = cameras.turns - taken.turns, cameras.tilts - taken.tilts
        return self.model.condition(embedded, turns, tilts, self.views.elevation + taken.tilts)

    def sample(self, condition: Tensor, seeds: Sequence[int], label: str, route: Route | None = None) -> Tensor:
        route, latents = route or Route(), []
        for start in track(range(0, len(seeds), self.sampling.batch), label):
            rows = slice(start, start + self.sampling.batch)
            part = replace(route, start=None if route.start is None else route.start[rows])
            latents.append(sample(self.model, condition[rows], self.model.blank, seeds[rows], self.sampling, part))
        return torch.cat(latents)

    def latents(self, condition: Tensor, stage: str, stream: str | None = None) -> Tensor:
        """Stages with the same `stream` start from the same noise, row for row."""
        seeds = [seed_for(self.workspace.seed, stream or stage, row) for row in range(len(condition))]
        return self.workspace.keep(stage, lambda: self.sample(condition, seeds, stage))

    def pictures(self, condition: Tensor, stage: str, stream: str | None = None) -> Tensor:
        return self.model.decode(self.latents(condition, stage, stream))
