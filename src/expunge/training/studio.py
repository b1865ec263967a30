"""A text model with its sampler and cache, and the latents that it generates once for every stage that needs them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..inputs.prompts import fill_each
from ..judges.images import Generated
from ..models.denoiser import autocast
from ..models.sampling import SampleBatch, generate
from ..models.text_to_image import SoftPrompt, TextToImage
from ..settings.schema import Sampling
from .cache import Cache, Stage
from .loop import LearningRate, Loss, Step, Tensors, Training


@dataclass(frozen=True)
class LatentDataset:
    """Latents, each with a template that describes it and the words for that template's slot."""

    latents: Tensor
    templates: Sequence[str]
    words: Sequence[str]

    def __len__(self) -> int:
        return len(self.latents)

    def __getitem__(self, rows: list[int]) -> "LatentDataset":
        templates, words = [self.templates[row] for row in rows], [self.words[row] for row in rows]
        return LatentDataset(self.latents[rows], templates, words)

    def __add__(self, other: "LatentDataset") -> "LatentDataset":
        latents = torch.cat([self.latents, other.latents])
        return LatentDataset(latents, [*self.templates, *other.templates], [*self.words, *other.words])

    def sample(self, step: Step, count: int) -> "LatentDataset":
        return self[step.choose(len(self), count)]

    @property
    def prompts(self) -> list[str]:
        return fill_each(self.templates, self.words)


@dataclass(frozen=True)
class Studio:
    model: TextToImage
    sampling: Sampling
    cache: Cache
    autocasts: bool = False

    def on(self, model: TextToImage) -> "Studio":
        return replace(self, model=model)

    def sampled(self, sampling: Sampling | None) -> "Studio":
        return replace(self, sampling=sampling or self.sampling)

    def with_fewer_steps(self, steps: int) -> "Studio":
        """For images that no rate counts, such as an eraser's own, which are noised again before use."""
        return replace(self, sampling=replace(self.sampling, steps=min(steps, self.sampling.steps)), autocasts=True)

    def generate(self, batch: SampleBatch, stage: Stage) -> Tensor:
        stored = stage.child(f"{len(batch.prompts)}x{self.sampling.steps}")
        with autocast() if self.autocasts else nullcontext():
            return self.cache.keep(stored, lambda: generate(self.model, batch, self.sampling, stage.label))

    def images(self, batch: SampleBatch, stage: Stage, labels: Sequence[str]) -> Generated:
        # The edit is not needed to decode, so an attack's own weights can be freed.
        return Generated(self.model.unedited(), self.generate(batch, stage), batch.texts, labels)

    def dataset(
        self, templates: Sequence[str], words: Sequence[str], stage: Stage, soft_prompt: SoftPrompt | None = None
    ) -> LatentDataset:
        """With a soft prompt, that fills the slots, and `words` only say what it stands for."""
        prompts = fill_each(templates, words) if soft_prompt is None else templates
        batch = SampleBatch.seeded(prompts, self.cache.seed, stage.id, trigger=soft_prompt)
        return LatentDataset(self.generate(batch, stage), templates, words)

    def training(
        self, start: Tensors, loss: Loss, steps: int, learning_rate: LearningRate, stage: Stage, anneal: bool = False
    ) -> Training:
        return Training(self.model, start, loss, steps, learning_rate, self.cache, stage, anneal=anneal)
