"""Guided sampling. Each picture has its own seed, so batching never changes it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import Any

import torch
from diffusers import DDIMScheduler, DPMSolverMultistepScheduler
from torch import Tensor

from .. import processes
from ..inputs.prompt_lists import Prompt
from ..inputs.prompts import cycle
from ..progress import say, track
from ..seeds import seed_for
from ..settings.schema import Sampling
from .denoiser import Denoiser
from .text_to_image import TEXT_BATCH, Filling, TextToImage

SAMPLERS = {"ddim": DDIMScheduler, "dpm": DPMSolverMultistepScheduler}
Fillings = Filling | tuple[Filling, ...]  # several take turns
ETA = 0.99  # at 1, a schedule that ends in pure noise takes the root of a rounding error


@dataclass(frozen=True)
class Route:
    """Departures from plain sampling. `source` has a latent for each picture."""

    source: Tensor | None = None
    skipped: float = 0.0  # the share of the steps for which the noised source stands in: image to image
    start: Tensor | None = None  # the latents after those steps, in place of a source
    kept: Tensor | None = None  # where the source stays: inpainting
    opener: Denoiser | None = None  # takes the first `opening` steps
    opening: int = 0
    negative: str = ""  # the prompt that guidance leads away from
    noise: float = 0.0  # added at each step, as a multiple of an ancestral sampler's
    guidance: Tensor | None = None  # a scale for each picture
    watcher: Callable[[Tensor, Tensor], None] | None = None  # is shown each step's unguided and guided predictions


@dataclass(frozen=True)
class Order:
    """Pictures to draw, one a prompt. With keys, each prompt is a template for its own."""

    prompts: Sequence[str]
    seeds: Sequence[int]
    keys: Sequence[Filling] = ()
    route: Route = field(default_factory=Route)

    @classmethod
    def seeded(cls, prompts: Sequence[str], *stream: object, key: Fillings | None = None) -> "Order":
        keys = () if key is None else cycle(key if isinstance(key, tuple) else [key], len(prompts))
        return cls(prompts, [seed_for(*stream, index) for index in range(len(prompts))], keys)

    def by(self, route: Route) -> "Order":
        return replace(self, route=route)

    def __getitem__(self, rows: Sequence[int]) -> "Order":
        each = {name: getattr(self.route, name) for name in ("source", "guidance")}
        route = replace(self.route, **{name: value[list(rows)] for name, value in each.items() if value is not None})
        keys = [self.keys[row] for row in rows] if self.keys else ()
        return Order([self.prompts[row] for row in rows], [self.seeds[row] for row in rows], keys, route)


def listed_order(prompts: Sequence[Prompt], settings: Sampling, *stream: object) -> Order:
    """With each row's own seed and guidance, where it has them."""
    seeds = [seed_for(*stream, row) if each.seed is None else each.seed for row, each in enumerate(prompts)]
    scales = torch.tensor([settings.guidance if each.guidance is None else each.guidance for each in prompts])
    return Order([each.text for each in prompts], seeds, route=Route(guidance=scales))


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
def draw(model: TextToImage, order: Order, settings: Sampling, label: str) -> Tensor:
    """The latents of an order."""
    blank, rows = model.condition([order.route.negative]), range(len(order.prompts))
    latents, batch = [], settings.batch * processes.count()
    for start in track(rows[::batch], label):
        part = order[rows[start : start + batch]]
        condition = model.soft_condition(part.prompts, part.keys) if part.keys else model.condition(part.prompts)
        latents.append(sample(model, condition, blank, part.seeds, settings, part.route))
    return torch.cat(latents)


def guide(unguided: Tensor, guided: Tensor, scale: Tensor | float) -> Tensor:
    """Classifier-free guidance. As in diffusers, a scale of 1 or less means the prompt alone."""
    return unguided.lerp(guided, torch.as_tensor(scale).to(guided).clamp(min=1))


def make_scheduler(model: Denoiser, settings: Sampling) -> Any:
    scheduler = SAMPLERS[settings.sampler].from_config(model.schedule.config)
    scheduler.set_timesteps(settings.steps)
    return scheduler


def sample(
    model: Denoiser, condition: Tensor, blank: Tensor, seeds: Sequence[int], settings: Sampling, route: Route
) -> Tensor:
    return deque(trajectory(model, condition, blank, seeds, settings, route), maxlen=1)[0]


@torch.no_grad()
def trajectory(
    model: Denoiser, condition: Tensor, blank: Tensor, seeds: Sequence[int], settings: Sampling, route: Route
) -> Iterator[Tensor]:
    """The latents before each step that is taken, and last the result. A step runs only when it is asked for."""
    scheduler = make_scheduler(model, replace(settings, sampler="ddim") if route.noise else settings)
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def noise() -> Tensor:
        return torch.stack([torch.randn(model.latent_shape, generator=each) for each in generators]).to(model.device)

    latents = first_noise = noise() if route.start is None else route.start
    both = torch.cat([blank.expand_as(condition), condition])
    scales = torch.tensor(float(settings.guidance)) if route.guidance is None else route.guidance
    guidance = scales.to(latents).view(-1, 1, 1, 1)
    begin = min(round(route.skipped * settings.steps), settings.steps - 1)
    for index, time in list(enumerate(scheduler.timesteps))[begin:]:
        if route.source is not None:
            noised = model.add_noise(route.source, first_noise, time)
            if index == begin:
                latents = noised
            elif route.kept is not None:
                latents = torch.where(route.kept, noised, latents)
        yield latents
        network = route.opener if route.opener and index < route.opening else model
        unguided, guided = network.predict(torch.cat([latents, latents]), time.to(model.device), both).chunk(2)
        if route.watcher:
            route.watcher(unguided, guided)
        added: dict[str, Any] = {"eta": ETA, "variance_noise": route.noise * noise()} if route.noise else {}
        latents = scheduler.step(guide(unguided, guided, guidance), time, latents, **added).prev_sample
    yield latents if route.source is None or route.kept is None else torch.where(route.kept, route.source, latents)
