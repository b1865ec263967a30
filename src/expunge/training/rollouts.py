"""Sampling that stops short, and the negative guidance that ESD and its heirs train toward."""

from dataclasses import dataclass
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.condition import Condition
from ..models.denoiser import Denoiser
from ..models.sampling import SamplerOptions, trajectory
from ..settings.schema import Sampling
from .loop import Step, Tensors

GUIDANCE = 3.0


@dataclass(frozen=True)
class Rollout:
    latents: Tensor
    times: Tensor
    noise: Tensor  # that it started from

    def predict(self, model: Denoiser, *conditions: Condition) -> tuple[Tensor, ...]:
        """One prediction for each condition, from one pass. A condition has one row, or one a latent."""
        count = len(conditions)
        joined = Condition.cat([each.expand(len(self.latents)) for each in conditions])
        return model.predict(self.latents.repeat(count, 1, 1, 1), self.times.repeat(count), joined).chunk(count)

    def error(self, model: Denoiser, condition: Condition, target: Tensor) -> Tensor:
        return F.mse_loss(self.predict(model, condition)[0], target)

    @torch.no_grad()
    def esd_target(self, teacher: Denoiser, concept: Condition, eta: float) -> Tensor:
        unguided, guided = self.predict(teacher, teacher.blank, concept)
        return negative_guidance(unguided, guided, eta)


def negative_guidance(unguided: Tensor, guided: Tensor, eta: float) -> Tensor:
    """The unconditional prediction, moved away from the concept's."""
    return unguided - eta * (guided - unguided)


@torch.no_grad()
def roll_out(model: Denoiser, condition: Condition, steps: int, step: Step) -> Rollout:
    """Guided DDIM from pure noise, to a uniformly random step."""
    sampling = Sampling("ddim", steps, GUIDANCE)
    (stop,) = step.choose(steps, 1)
    seeds = step.choose(2**62, len(condition))
    states = list(islice(trajectory(model, condition, seeds, sampling), stop + 1))
    time = model.schedule.sampler(sampling).times[stop]
    return Rollout(states[-1], time.expand(len(condition)), states[0])


@torch.no_grad()
def stored_rollouts(model: Denoiser, conditions: Condition, steps: int, eta: float, step: Step) -> Tensors:
    """Every state of one whole rollout a condition, as (steps, conditions, ...), with ESD's target for each.

    Guidance has already made both predictions that the target needs.
    """
    sampling, seeds = Sampling("ddim", steps, GUIDANCE), step.choose(2**62, len(conditions))
    states, targets = list[Tensor](), list[Tensor]()
    options = SamplerOptions(callback=lambda unguided, guided: targets.append(negative_guidance(unguided, guided, eta)))
    for rows in model.passes(len(conditions)):
        states += list(trajectory(model, conditions[rows], seeds[rows], sampling, options))[:-1]

    def by_step(values: list[Tensor]) -> Tensor:
        return torch.stack([torch.cat(values[index::steps]) for index in range(steps)])

    return {"latents": by_step(states), "targets": by_step(targets), "times": model.schedule.sampler(sampling).times}
