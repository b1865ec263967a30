"""UCE (Gandikota et al., 2024): in closed form, give the concept's keys and values those of a guide."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..checkpoints.edit import Weights
from ..inputs.prompts import SLOT
from ..models.text_to_image import Trigger
from ..training.case import Case
from ..training.cost import Cost, Work
from .closed_form import aligned, remap, through
from .erasure import Erasure, Method


def erase(cases: Sequence[Case]) -> Erasure:
    return Erasure(_solve(cases[0].studio.model.key_values(), [(case, case.triggers) for case in cases]))


def redirect(case: Case, start: Weights, triggers: Sequence[Trigger]) -> Weights:
    return _solve(start, [(case, triggers)])


def _solve(start: Weights, jobs: Sequence[tuple[Case, Sequence[Trigger]]]) -> Weights:
    settings = jobs[0][0].settings.uce
    pairs, kept = list[tuple[Tensor, Tensor]](), list[Tensor]()
    for case, triggers in jobs:
        concept = case.concept
        guide = concept.replacement if settings.guide == "replacement" else "art" if concept.kind == "style" else ""
        pairs += [aligned(_rows(case, trigger), 0, _rows(case, guide), 0) for trigger in triggers]
        kept += [_rows(case, name) for name in (*concept.neighbours, *concept.bystanders)]
    erased, guides = (torch.cat(side) for side in zip(*pairs, strict=True))
    return remap(start, erased, through(start, guides), settings.keep_weight**0.5 * torch.cat(kept), settings.ridge)


def _rows(case: Case, words: Trigger) -> Tensor:
    """From the last token of the words. For no words, that is the start token."""
    model = case.studio.model
    rows = model.soft_condition([SLOT], [words]).tokens[0, model.length(words) :]
    return rows if case.settings.uce.positions == "later" else rows[:1]


METHOD = Method(erase, ("uce",), lambda _: Cost(Work()), replaces=lambda settings: settings.uce.guide == "replacement")
