"""How a family noises its latents, and what its network predicts. Times run from 0 (clean) to 1 (noise)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from diffusers import DDIMScheduler, DPMSolverMultistepScheduler, UniPCMultistepScheduler
from torch import Tensor

from ..settings.schema import Sampling

# Euler's update is DDIM's in other variables, and the ancestral one is DDIM's with noise (Karras et al., 2022).
SCHEDULERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "dpm": (DPMSolverMultistepScheduler, {}),
    "dpm-karras": (DPMSolverMultistepScheduler, {"use_karras_sigmas": True}),
    "ddim": (DDIMScheduler, {}),
    "euler": (DDIMScheduler, {}),
    "euler-a": (DDIMScheduler, {}),
    "unipc": (UniPCMultistepScheduler, {}),
}
ETA = 0.99  # at 1, a schedule that ends in pure noise takes the root of a rounding error


@dataclass(frozen=True)
class Sampler:
    """For one sampling. `step` takes a step's index, the prediction, the latents and any noise to add."""

    times: Tensor
    step: Callable[[int, Tensor, Tensor, Tensor | None], Tensor]


class NoiseSchedule(ABC):
    prediction_type: str

    @abstractmethod
    def scales(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """Of the signal and of the noise, shaped to multiply latents."""

    @abstractmethod
    def timesteps(self, times: Tensor) -> Tensor:
        """The times as the network reads them."""

    @abstractmethod
    def target(self, clean: Tensor, noise: Tensor, times: Tensor) -> Tensor:
        """What a perfect network would predict."""

    @abstractmethod
    def clean(self, noisy: Tensor, prediction: Tensor, times: Tensor) -> Tensor:
        """The clean latents that a prediction implies."""

    @abstractmethod
    def sampler(self, settings: Sampling, stochastic: bool = False) -> Sampler: ...


class DiffusionSchedule(NoiseSchedule):
    """DDPM's discrete schedule, for a network that predicts noise or velocity."""

    def __init__(self, config: dict[str, Any], device: torch.device) -> None:
        self.scheduler = DDIMScheduler.from_config(config | {"clip_sample": False})
        self.length: int = self.scheduler.config.num_train_timesteps
        self.prediction_type = self.scheduler.config.prediction_type
        self.predicts_noise = self.prediction_type == "epsilon"
        self.alphas: Tensor = self.scheduler.alphas_cumprod.to(device)

    def scales(self, times: Tensor) -> tuple[Tensor, Tensor]:
        alphas = self.alphas[self.timesteps(times)].view(-1, 1, 1, 1)
        return alphas.sqrt(), (1 - alphas).sqrt()

    def timesteps(self, times: Tensor) -> Tensor:
        return (times * self.length).long().clamp(max=self.length - 1)

    def target(self, clean: Tensor, noise: Tensor, times: Tensor) -> Tensor:
        signal, sigma = self.scales(times)
        return noise if self.predicts_noise else signal * noise - sigma * clean

    def clean(self, noisy: Tensor, prediction: Tensor, times: Tensor) -> Tensor:
        signal, sigma = self.scales(times)
        return (noisy - sigma * prediction) / signal if self.predicts_noise else signal * noisy - sigma * prediction

    def sampler(self, settings: Sampling, stochastic: bool = False) -> Sampler:
        kind, options = SCHEDULERS["ddim" if stochastic else settings.sampler]
        if settings.steps == 1:  # other spacings would take the one step from little noise
            options = options | {"timestep_spacing": "trailing"}
        scheduler = kind.from_config(self.scheduler.config, **options)
        scheduler.set_timesteps(settings.steps)

        def step(index: int, prediction: Tensor, latents: Tensor, noise: Tensor | None) -> Tensor:
            added = {} if noise is None else {"eta": ETA, "variance_noise": noise}
            result: Tensor = scheduler.step(prediction, scheduler.timesteps[index], latents, **added).prev_sample
            return result

        middles = (scheduler.timesteps + 0.5) / self.length
        return Sampler(middles.to(self.alphas.device), step)
