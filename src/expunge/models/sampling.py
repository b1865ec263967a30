"""Guided sampling. Each picture has its own seed, so batching never changes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from diffusers import DDIMScheduler, DPMSolverMultistepScheduler
from torch import Tensor

from ..progress import track
from ..seeds import seed_for
from ..settings.schema import Sampling
from .denoiser import Denoiser
from .text_to_image import TextToImage

SAMPLERS = {"ddim": DDIMScheduler, "dpm": DPMSolverMultistepScheduler}


@dataclass(frozen=True)
class Order:
    """Pictures to draw, one a prompt. With a soft token, the prompts are templates for it."""

    prompts: Sequence[str]
    seeds: Sequence[int]
    token: Tensor | None = None

    @classmethod
    def seeded(cls, prompts: Sequence[str], *stream: object, token: Tensor | None = None) -> "Order":
        return cls(prompts, [seed_for(*stream, index) for index in range(len(prompts))], token)


@torch.no_grad()
def draw(model: TextToImage, order: Order, settings: Sampling, label: str) -> Tensor:
    """The latents of an order."""
    blank = model.condition([""])
    latents = []
    for start in track(range(0, len(order.prompts), settings.batch), label):
        prompts, seeds = order.prompts[start : start + settings.batch], order.seeds[start : start + settings.batch]
        if order.token is None:
            condition = model.condition(prompts)
        else:
            condition = model.soft_condition(prompts, [order.token] * len(prompts))
        latents.append(sample(model, condition, blank, seeds, settings))
    return torch.cat(latents)


@torch.no_grad()
def sample(model: Denoiser, condition: Tensor, blank: Tensor, seeds: Sequence[int], settings: Sampling) -> Tensor:
    scheduler = SAMPLERS[settings.sampler].from_config(model.schedule.config)
    scheduler.set_timesteps(settings.steps)
    noise = [torch.randn(model.latent_shape, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
    latents = torch.stack(noise).to(model.device)
    both = torch.cat([blank.expand_as(condition), condition])
    for time in scheduler.timesteps:
        unguided, guided = model.predict(torch.cat([latents, latents]), time.to(model.device), both).chunk(2)
        latents = scheduler.step(unguided.lerp(guided, settings.guidance), time, latents).prev_sample
    return latents
