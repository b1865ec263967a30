"""Sampling that stops short, and the negative guidance that ESD and its heirs train toward."""

from dataclasses import dataclass
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.denoiser import Denoiser
from ..models.sampling import Route, make_scheduler, trajectory
from ..settings.schema import Sampling
from .loop import Step, Tensors

GUIDANCE = 3.0


@dataclass(frozen=True)
class Rollout:
    latents: Tensor
    times: Tensor
    noise: Tensor  # that it started from

    def predict(self, model: Denoiser, *conditions: Tensor) -> tuple[Tensor, ...]:
        """One prediction for each condition, from one pass. A condition has one row, or one a latent."""
        count = len(conditions)
        joined = torch.cat([each.expand(len(self.latents), -1, -1) for each in conditions])
        return model.predict(self.latents.repeat(count, 1, 1, 1), self.times.repeat(count), joined).chunk(count)

    def error(self, model: Denoiser, condition: Tensor, wanted: Tensor) -> Tensor:
        return F.mse_loss(self.predict(model, condition)[0], wanted)

    @torch.no_grad()
    def pushed(self, teacher: Denoiser, concept: Tensor, blank: Tensor, eta: float) -> Tensor:
        unguided, guided = self.predict(teacher, blank, concept)
        return away(unguided, guided, eta)


def away(unguided: Tensor, guided: Tensor, eta: float) -> Tensor:
    """ESD's target: the unconditional prediction, moved away from the concept's."""
    return unguided - eta * (guided - unguided)


@torch.no_grad()
def roll_out(model: Denoiser, condition: Tensor, blank: Tensor, steps: int, step: Step) -> Rollout:
    """Guided DDIM from pure noise, to a uniformly random step."""
    sampling, (stop,) = Sampling("ddim", steps, GUIDANCE), step.choose(steps, 1)
    seeds = step.choose(2**62, len(condition))
    states = list(islice(trajectory(model, condition, blank, seeds, sampling, Route()), stop + 1))
    time = make_scheduler(model, sampling).timesteps[stop].to(model.device)
    return Rollout(states[-1], time.expand(len(condition)), states[0])


@torch.no_grad()
def bank_rollouts(model: Denoiser, conditions: Tensor, blank: Tensor, steps: int, eta: float, step: Step) -> Tensors:
    """Every state of one whole rollout a condition, as (steps, conditions, ...), with ESD's target for each.

    Guidance has already made both predictions that the target needs.
    """
    sampling, seeds = Sampling("ddim", steps, GUIDANCE), step.choose(2**62, len(conditions))
    states, targets = list[Tensor](), list[Tensor]()
    route = Route(watcher=lambda unguided, guided: targets.append(away(unguided, guided, eta)))
    for rows in model.passes(len(conditions)):
        states += list(trajectory(model, conditions[rows], blank, seeds[rows], sampling, route))[:-1]
    latents, wanted = (torch.stack([torch.cat(each[at::steps]) for at in range(steps)]) for each in (states, targets))
    return {"latents": latents, "wanted": wanted, "times": make_scheduler(model, sampling).timesteps.to(model.device)}
