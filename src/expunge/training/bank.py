"""Latents that are drawn or encoded once, then used by every stage that needs them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..inputs.prompts import fill_each
from ..models.denoiser import roughly
from ..models.sampling import Order, draw
from ..models.text_to_image import Key, TextToImage
from ..settings.schema import Sampling
from .loop import Step
from .workspace import Workspace


@dataclass(frozen=True)
class Bank:
    """Latents, each with a template that describes it and the words for that template's slot."""

    latents: Tensor
    templates: Sequence[str]
    words: Sequence[str]

    def __len__(self) -> int:
        return len(self.latents)

    def __getitem__(self, rows: list[int]) -> "Bank":
        return Bank(self.latents[rows], [self.templates[row] for row in rows], [self.words[row] for row in rows])

    def __add__(self, other: "Bank") -> "Bank":
        latents = torch.cat([self.latents, other.latents])
        return Bank(latents, [*self.templates, *other.templates], [*self.words, *other.words])

    def sample(self, step: Step, count: int) -> "Bank":
        return self[step.choose(len(self), count)]

    @property
    def prompts(self) -> list[str]:
        return fill_each(self.templates, self.words)


@dataclass(frozen=True)
class Studio:
    """A model that draws into a workspace."""

    model: TextToImage
    sampling: Sampling
    workspace: Workspace
    rough: bool = False

    def sketching(self, steps: int) -> "Studio":
        """For pictures that no rate counts, such as an eraser's own, which are noised again before use."""
        return replace(self, sampling=replace(self.sampling, steps=min(steps, self.sampling.steps)), rough=True)

    def latents(self, order: Order, stage: str) -> Tensor:
        with roughly() if self.rough else nullcontext():
            return self.workspace.keep(stage, lambda: draw(self.model, order, self.sampling, stage))

    def bank(self, templates: Sequence[str], words: Sequence[str], stage: str, key: Key | None = None) -> Bank:
        """With a key, that fills the slots, and `words` only say what it stands for."""
        prompts = fill_each(templates, words) if key is None else templates
        order = Order.seeded(prompts, self.workspace.seed, stage, key=key)
        return Bank(self.latents(order, stage), templates, words)
