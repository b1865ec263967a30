"""RACE (Kim et al., 2024): ESD, and then ESD again under the worst small change to the concept's condition."""

import torch
from torch import Tensor

from ..checkpoints.edit import Weights
from ..models.condition import Condition
from ..models.denoiser import Denoiser
from ..settings.baselines import Race
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work
from ..training.loop import Step
from ..training.rollouts import Rollout, roll_out
from . import esd
from .erasure import Erasure, Method, in_turn


def erase(case: Case) -> Erasure:
    model, settings, base = case.studio.model, case.settings.race, case.settings.esd
    start = esd.train(case, model.weights(esd.ROLES[base.layers]), case.triggers, esd.STAGE)

    def loss(weights: Weights, step: Step) -> Tensor:
        student = model.with_edit(weights)
        concept = esd.bare_condition(case, case.triggers, base.batch, step)
        state = roll_out(student, concept, base.rollout, step)
        frozen = model.with_edit({name: weight.detach() for name, weight in weights.items()})
        worst = _attack(frozen, concept, state, settings, step)
        value = state.error(student, worst, state.esd_target(model, concept, base.eta))
        if settings.stay_weight:
            value = value + settings.stay_weight * sum((weights[name] - start[name]).abs().mean() for name in start)
        return value

    stage = Stage("race", "Guiding away under attack")
    return Erasure(case.studio.training(start, loss, settings.steps, base.rate, stage).finish())


def _attack(model: Denoiser, concept: Condition, state: Rollout, settings: Race, step: Step) -> Condition:
    """The condition near `concept` under which the model best finds the noise that the rollout started from."""
    signal, sigma = model.schedule.scales(state.times)
    centre = concept.flat()
    change = settings.radius * (2 * torch.rand(centre.shape, generator=step.generator).to(centre) - 1)
    for _ in range(settings.attack_steps):
        change.requires_grad_()
        clean = model.estimate(state.latents, state.times, concept.from_flat(centre + change))
        noise = (state.latents - signal * clean) / sigma
        (gradient,) = torch.autograd.grad((noise - state.noise).square().sum(), change)
        change = (change.detach() - settings.radius / 4 * gradient.sign()).clamp(-settings.radius, settings.radius)
        change = (centre + change).clamp(centre.min(), centre.max()) - centre
    return concept.from_flat(centre + change)


def cost(settings: Settings) -> Cost:
    each = Work(settings.esd.rollout + 1, 1 + settings.race.attack_steps)
    return esd.cost(settings) + Cost(each * settings.esd.batch * settings.race.steps)


METHOD = Method(in_turn(erase), ("race", "esd"), cost, esd.METHOD.trained)
