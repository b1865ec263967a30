"""RACE (Kim et al., 2024): ESD, and then ESD again under the worst small change to the concept's context."""

import torch
from torch import Tensor

from ..checkpoints.edit import Edit
from ..models.denoiser import Denoiser
from ..settings.baselines import Race
from ..training.case import Case
from ..training.loop import Step, Training
from ..training.rollouts import Rollout, roll_out
from . import esd
from .erasure import Erasure


def erase(case: Case) -> Erasure:
    model, settings, pushing = case.studio.model, case.settings.race, case.settings.esd
    start, blank = esd.erase(case).edit, model.condition([""])

    def loss(edit: Edit, step: Step) -> Tensor:
        student, concept = model.with_edit(edit), esd.bare(case, case.calls, pushing.batch, step)
        state = roll_out(student, concept, blank, pushing.rollout, step)
        frozen = model.with_edit({name: weight.detach() for name, weight in edit.items()})
        worst = _attack(frozen, concept, state, settings, step)
        value = state.error(student, worst, state.pushed(model, concept, blank, pushing.eta))
        if settings.stay_weight:
            value = value + settings.stay_weight * sum((edit[name] - start[name]).abs().mean() for name in start)
        return value

    stage, workspace = "Pushing under attack", case.studio.workspace
    training = Training(model, start, loss, steps=settings.steps, rate=pushing.rate, workspace=workspace, stage=stage)
    return Erasure(training.finish())


def _attack(model: Denoiser, concept: Tensor, state: Rollout, settings: Race, step: Step) -> Tensor:
    """The context near `concept` under which the model best finds the noise that the rollout started from."""
    signal, spread = model.levels(state.times)
    change = settings.radius * (2 * torch.rand(concept.shape, generator=step.generator).to(concept) - 1)
    for _ in range(settings.attack_steps):
        change.requires_grad_()
        noise = (state.latents - signal * model.estimate(state.latents, state.times, concept + change)) / spread
        (gradient,) = torch.autograd.grad((noise - state.noise).square().sum(), change)
        change = (change.detach() - settings.radius / 4 * gradient.sign()).clamp(-settings.radius, settings.radius)
        change = (concept + change).clamp(concept.min(), concept.max()) - concept
    return concept + change
