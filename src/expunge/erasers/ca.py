"""Concept ablation (Kumari et al., 2023): asked for the concept, predict as for its replacement."""

import re
from collections.abc import Iterator, Sequence

from torch import Tensor

from ..checkpoints.edit import Edit
from ..inputs.prompts import fill
from ..models.text_to_image import Filling
from ..training.bank import Bank
from ..training.case import Case
from ..training.distillation import Lesson, denoising_loss, distillation_terms
from ..training.loop import Step, Training
from .erasure import Erasure


def erase(case: Case) -> Erasure:
    return Erasure(ablate(case, case.studio.model.key_values(), case.calls, "Ablating the name"))


def anchors(case: Case) -> Bank:
    count, concept = case.settings.ca.pictures, case.concept
    return case.studio.bank(
        concept.templates("eraser", count), [concept.replacement] * count, "Drawing the replacement"
    )


def ablate(case: Case, start: Edit, calls: Sequence[Filling], stage: str) -> Edit:
    model, concept, settings, bank = case.studio.model, case.concept, case.settings.ca, anchors(case)
    # Ablating "grumpy cat" would drag "cat" along, so CA then also trains on the anchor's own pictures.
    names_anchor = re.search(rf"\b{re.escape(concept.replacement)}\b", concept.name, re.IGNORECASE)

    def loss(edit: Edit, step: Step) -> Iterator[Tensor]:
        student, batch = model.with_edit(edit), bank.sample(step, settings.batch)
        lesson = redirect(case, batch, [calls[(step.index + row) % len(calls)] for row in range(len(batch))])
        teacher = student if settings.teacher == "live" else model
        yield from distillation_terms(lambda: student, teacher, [lesson], step, settings.focus)
        if names_anchor:
            given = batch.latents, lesson.meant, *step.noise(model, len(batch))
            for part in ([each[rows] for each in given] for rows in model.passes(len(batch))):
                yield denoising_loss(student, *part) * len(part[0]) / len(batch)

    steps, workspace = settings.steps, case.studio.workspace
    return Training(model, start, loss, steps=steps, rate=settings.rate, workspace=workspace, stage=stage).finish()


def redirect(case: Case, batch: Bank, calls: Sequence[Filling], weight: float = 1.0) -> Lesson:
    """SuMa's Eq. 7 as CA's code has it: the student is shown the concept, the teacher its replacement."""
    model = case.studio.model
    meant = model.condition(fill(batch.templates, case.concept.replacement))
    return Lesson(batch.latents, model.soft_condition(batch.templates, calls), meant, weight)
