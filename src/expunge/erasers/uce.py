"""UCE (Gandikota et al., 2024): in closed form, give the concept's keys and values those of a guide."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..checkpoints.edit import Edit
from ..inputs.prompts import SLOT
from ..models.text_to_image import Filling
from ..training.case import Case
from .closed_form import aligned, remap, through
from .erasure import Erasure


def erase(cases: Sequence[Case]) -> Erasure:
    return Erasure(_solve(cases[0].studio.model.key_values(), [(case, case.calls) for case in cases]))


def redirect(case: Case, start: Edit, calls: Sequence[Filling]) -> Edit:
    return _solve(start, [(case, calls)])


def _solve(start: Edit, jobs: Sequence[tuple[Case, Sequence[Filling]]]) -> Edit:
    settings = jobs[0][0].settings.uce
    pairs, kept = list[tuple[Tensor, Tensor]](), list[Tensor]()
    for case, calls in jobs:
        concept = case.concept
        guide = concept.replacement if settings.guide == "replacement" else "art" if concept.kind == "style" else ""
        pairs += [aligned(_rows(case, call), 0, _rows(case, guide), 0) for call in calls]
        kept += [_rows(case, name) for name in (*concept.neighbours, *concept.bystanders)]
    erased, guides = (torch.cat(side) for side in zip(*pairs, strict=True))
    return remap(start, erased, through(start, guides), settings.keep_weight**0.5 * torch.cat(kept), settings.ridge)


def _rows(case: Case, words: Filling) -> Tensor:
    """From the last token of the words. For no words, that is the start token."""
    model = case.studio.model
    rows = model.attended(model.soft_condition([SLOT], [words]))[0, model.length(words) :]
    return rows if case.settings.uce.positions == "later" else rows[:1]
