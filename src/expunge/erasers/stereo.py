"""STEREO (Srivatsan et al., 2025): collect tokens that survive erasure, then push them all away at once."""

from dataclasses import replace

import torch
from torch import Tensor

from ..checkpoints.edit import Weights
from ..inputs.prompts import fill
from ..models.text_to_image import Trigger
from ..settings.baselines import Esd
from ..settings.schema import Inversion, Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work, generating
from ..training.inversion import find_soft_prompt
from ..training.loop import Step
from ..training.rollouts import roll_out
from . import esd
from .erasure import Erasure, Method, in_turn

ANCHORS = 24


def erase(case: Case) -> Erasure:
    model, settings = case.studio.model, case.settings.stereo
    triggers = search(case)
    conditions = [model.soft_condition([case.concept.alone], [each]) for each in triggers]
    anchors = model.condition(fill(case.concept.templates("eraser", ANCHORS), case.concept.name))

    def loss(weights: Weights, step: Step) -> Tensor:
        student = model.with_edit(weights)
        condition = conditions[step.index % len(conditions)].expand(settings.batch)
        state = roll_out(student, condition, settings.rollout, step)
        with torch.no_grad():
            anchor = anchors[step.choose(ANCHORS, settings.batch)]
            unguided, anchored, *guided = state.predict(model, model.blank, anchor, *conditions)
        toward, away = anchored - unguided, torch.stack(guided).mean(dim=0) - unguided
        target = unguided + (settings.guidance - 1) * toward - (settings.guidance + 1) * away
        return state.error(student, condition, target)

    start, stage = model.weights(esd.ROLES[settings.layers]), Stage("stereo", "Erasing all tokens")
    return Erasure(case.studio.training(start, loss, settings.steps, settings.rate, stage).finish())


def search(case: Case) -> list[Trigger]:
    """The names, and a token from each round. Erasures accumulate here, and are then thrown away."""
    model, settings = case.studio.model, case.settings.stereo
    dataset = case.dataset("eraser", settings.pictures)
    triggers, latest = case.triggers, case.triggers
    blanking = Esd(settings.steps, settings.batch, settings.search_rate, 0, settings.rollout, bank=0)
    case = replace(case, settings=replace(case.settings, esd=blanking))
    budget = Inversion(settings.inversion_steps, settings.batch, settings.inversion_rate, settings.inversion_focus)
    start = model.word_vector("art" if case.concept.kind == "style" else "object")
    for number in range(1, settings.rounds + 1):
        stage = Stage(f"stereo/{number}", f"Round {number}")
        weights = model.weights(esd.ROLES[settings.layers])
        model = model.with_edit(esd.train(case.on(model), weights, latest, stage.child("erase", "erasing")))
        share = dataset[list(range((number - 1) % len(dataset), len(dataset), settings.rounds))]
        latest = [find_soft_prompt(case.studio.on(model), share, start, budget, stage.child("invert", "inverting"))]
        triggers += latest
    return triggers


def cost(settings: Settings) -> Cost:
    own = settings.stereo
    erasing = Work(own.rollout + 2, 1) * own.steps * own.batch * (own.rounds + 1)
    inverting = Work(0, own.rounds * own.inversion_steps * own.batch)
    return Cost(generating(own.pictures, settings.sampling.steps) + erasing + inverting)


METHOD = Method(in_turn(erase), ("stereo",), cost, lambda model, settings: esd.trained(model, settings.stereo.layers))
