"""Guided sampling. Each image has its own seed, so batching never changes it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched

import torch
from torch import Tensor

from .. import processes
from ..inputs.prompt_lists import Prompt
from ..inputs.prompts import cycle, fill_each
from ..progress import say, track
from ..seeds import seed_for
from ..settings.schema import Sampling
from .condition import Condition
from .denoiser import Denoiser
from .text_to_image import TEXT_BATCH, TextToImage, Trigger

type Triggers = Trigger | tuple[Trigger, ...]  # several take turns


@dataclass(frozen=True)
class SamplerOptions:
    """Departures from plain sampling."""

    source: Tensor | None = None  # a latent for each image
    skipped: float = 0.0  # the share of the steps for which the noised source stands in: image to image
    start: Tensor | None = None  # the latents after those steps, in place of a source
    kept: Tensor | None = None  # where the source stays: inpainting
    first_model: Denoiser | None = None  # takes the `first_steps`
    first_steps: int = 0
    negative: Condition | None = None  # what guidance leads away from, if not the blank condition
    noise: float = 0.0  # added at each step, as a multiple of an ancestral sampler's
    guidance: Tensor | None = None  # a scale for each image
    callback: Callable[[Tensor, Tensor], None] | None = None  # gets each step's unguided and guided predictions

    def __getitem__(self, rows: list[int] | slice) -> "SamplerOptions":
        per_image = {name: getattr(self, name) for name in ("source", "start", "guidance")}
        return replace(self, **{name: value[rows] for name, value in per_image.items() if value is not None})


PLAIN = SamplerOptions()


@dataclass(frozen=True)
class SampleBatch:
    """Images to generate, one a prompt. With triggers, each prompt is a template for its own."""

    prompts: Sequence[str]
    seeds: Sequence[int]
    triggers: Sequence[Trigger] = ()
    options: SamplerOptions = field(default=PLAIN)

    @classmethod
    def seeded(
        cls, prompts: Sequence[str], *stream: object, trigger: Triggers | None = None, options: SamplerOptions = PLAIN
    ) -> "SampleBatch":
        """Batches with the same `stream` start from the same noise, row for row."""
        triggers = () if trigger is None else cycle(trigger if isinstance(trigger, tuple) else [trigger], len(prompts))
        return cls(prompts, [seed_for(*stream, index) for index in range(len(prompts))], triggers, options)

    @classmethod
    def cat(cls, batches: Sequence["SampleBatch"]) -> "SampleBatch":
        """Of batches that have triggers, and the same options."""
        prompts, seeds = [p for each in batches for p in each.prompts], [s for each in batches for s in each.seeds]
        return cls(prompts, seeds, [trigger for each in batches for trigger in each.triggers], batches[0].options)

    @property
    def texts(self) -> list[str]:
        """The prompts as a reader may see them."""
        words = [each if isinstance(each, str) else "<learnt>" for each in self.triggers]
        return fill_each(self.prompts, words) if words else list(self.prompts)

    def conditions(self, model: TextToImage) -> Condition:
        if not self.triggers:
            return model.condition(self.prompts)
        parts = (self[rows] for rows in batched(range(len(self.prompts)), TEXT_BATCH))
        return Condition.cat([model.soft_condition(part.prompts, part.triggers) for part in parts])

    def __getitem__(self, rows: Sequence[int]) -> "SampleBatch":
        prompts, seeds = [self.prompts[row] for row in rows], [self.seeds[row] for row in rows]
        triggers = [self.triggers[row] for row in rows] if self.triggers else ()
        return SampleBatch(prompts, seeds, triggers, self.options[list(rows)])


def listed_batch(prompts: Sequence[Prompt], settings: Sampling, *stream: object) -> SampleBatch:
    """With each row's own seed and guidance, where it has them."""
    seeds = [seed_for(*stream, row) if each.seed is None else each.seed for row, each in enumerate(prompts)]
    scales = torch.tensor([settings.guidance if each.guidance is None else each.guidance for each in prompts])
    return SampleBatch([each.text for each in prompts], seeds, options=SamplerOptions(guidance=scales))


def warn_of_cuts(model: TextToImage, prompts: Sequence[Prompt]) -> int:
    """How many prompts are longer than the model reads."""
    room, texts = model.prompt_length - 2, [each.text for each in prompts]
    options = {"add_special_tokens": False, "truncation": True, "max_length": room + 1}
    encoded = (ids for part in batched(texts, TEXT_BATCH) for ids in model.tokenizer(list(part), **options).input_ids)
    if cut := sum(len(ids) > room for ids in encoded):
        say(f"Prompts cut to this model's {room} tokens: {cut} of {len(texts)}")
    if empty := texts.count(""):
        say(f"Empty prompts: {empty} of {len(texts)}")
    return cut


@torch.no_grad()
def generate(model: TextToImage, batch: SampleBatch, settings: Sampling, label: str = "") -> Tensor:
    """The latents of a batch."""
    latents = []
    for rows in track(list(batched(range(len(batch.prompts)), settings.batch * processes.count())), label):
        part = batch[rows]
        latents.append(sample(model, part.conditions(model), part.seeds, settings, part.options))
    return torch.cat(latents)


def guide(unguided: Tensor, guided: Tensor, scale: Tensor | float) -> Tensor:
    """Classifier-free guidance. As in diffusers, a scale of 1 or less means the prompt alone."""
    return unguided.lerp(guided, torch.as_tensor(scale).to(guided).clamp(min=1).view(-1, 1, 1, 1))


def sample(
    model: Denoiser, condition: Condition, seeds: Sequence[int], settings: Sampling, options: SamplerOptions = PLAIN
) -> Tensor:
    return deque(trajectory(model, condition, seeds, settings, options), maxlen=1)[0]


@torch.no_grad()
def trajectory(
    model: Denoiser, condition: Condition, seeds: Sequence[int], settings: Sampling, options: SamplerOptions = PLAIN
) -> Iterator[Tensor]:
    """The latents before each step that is taken, and last the result. A step runs only when it is asked for."""
    level = options.noise or float(settings.sampler == "euler-a")
    sampler = model.schedule.sampler(settings, stochastic=bool(level))
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def noise() -> Tensor:
        return torch.stack([torch.randn(model.latent_shape, generator=each) for each in generators]).to(model.device)

    latents = first_noise = noise() if options.start is None else options.start
    both = Condition.cat([(options.negative or model.blank).expand(len(condition)), condition])
    guidance = settings.guidance if options.guidance is None else options.guidance
    source, kept = options.source, options.kept
    begin = min(round(options.skipped * settings.steps), settings.steps - 1)
    for index, time in list(enumerate(sampler.times))[begin:]:
        if source is not None and index == begin:
            latents = model.add_noise(source, first_noise, time)
        elif source is not None and kept is not None:
            latents = torch.where(kept, model.add_noise(source, first_noise, time), latents)
        yield latents
        network = options.first_model if options.first_model and index < options.first_steps else model
        unguided, guided = network.predict(torch.cat([latents, latents]), time, both).chunk(2)
        if options.callback:
            options.callback(unguided, guided)
        added = level * noise() if level else None
        latents = sampler.step(index, guide(unguided, guided, guidance), latents, added)
    yield latents if source is None or kept is None else torch.where(kept, source, latents)
