"""STEREO (Srivatsan et al., 2025): collect tokens that survive erasure, then push them all away at once."""

from dataclasses import replace

import torch
from torch import Tensor

from ..checkpoints.edit import Edit
from ..inputs.prompts import fill
from ..models.text_to_image import Filling
from ..settings.baselines import Esd
from ..settings.schema import Inversion
from ..training.case import Case
from ..training.inversion import find_key
from ..training.loop import Step, Training
from ..training.rollouts import roll_out
from . import esd
from .erasure import Erasure

ANCHORS = 24


def erase(case: Case) -> Erasure:
    model, settings, calls = case.studio.model, case.settings.stereo, search(case)
    blank, contexts = model.condition([""]), model.soft_condition([case.concept.alone] * len(calls), calls)
    anchors = model.condition(fill(case.concept.templates("eraser", ANCHORS), case.concept.name))

    def loss(edit: Edit, step: Step) -> Tensor:
        student, shown = model.with_edit(edit), contexts[step.index % len(calls)].expand(settings.batch, -1, -1)
        state = roll_out(student, shown, blank, settings.rollout, step)
        with torch.no_grad():
            unguided, anchored, *guided = state.predict(
                model, blank, anchors[step.choose(ANCHORS, settings.batch)], *contexts.split(1)
            )
        toward, away = anchored - unguided, torch.stack(guided).mean(dim=0) - unguided
        return state.error(student, shown, unguided + (settings.guidance - 1) * toward - (settings.guidance + 1) * away)

    start, stage, workspace = esd.trainable(model, settings.layers), "Erasing all tokens", case.studio.workspace
    training = Training(model, start, loss, steps=settings.steps, rate=settings.rate, workspace=workspace, stage=stage)
    return Erasure(training.finish())


def search(case: Case) -> list[Filling]:
    """The names, and a token from each round. Erasures accumulate here, and are then thrown away."""
    model, settings, calls = case.studio.model, case.settings.stereo, case.calls
    gallery, latest = case.gallery("eraser", settings.pictures), list(calls)
    blanking = replace(
        case.settings, esd=Esd(settings.steps, settings.batch, settings.search_rate, 0, settings.rollout, bank=0)
    )
    budget = Inversion(settings.inversion_steps, settings.batch, settings.inversion_rate, settings.inversion_focus)
    start = model.word_vector("art" if case.concept.kind == "style" else "object")
    for number in range(1, settings.rounds + 1):
        current = replace(case.after(model.edit), settings=blanking)
        edit = esd.push(current, esd.trainable(model, settings.layers), latest, f"Round {number}: erasing")
        model, rows = model.with_edit(edit), list(range((number - 1) % len(gallery), len(gallery), settings.rounds))
        latest = [find_key(model, gallery[rows], start, budget, case.studio.workspace, f"Round {number}: inverting")]
        calls += latest
    return calls
