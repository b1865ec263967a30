"""Concept ablation (Kumari et al., 2023): asked for the concept, predict as for its replacement."""

import re
from collections.abc import Iterator, Sequence

from torch import Tensor

from ..checkpoints.edit import Weights
from ..inputs.prompts import fill
from ..models.text_to_image import Trigger
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work, generating
from ..training.distillation import DistillationBatch, denoising_loss, distillation_terms
from ..training.loop import Step
from ..training.studio import LatentDataset
from .erasure import Erasure, Method, in_turn


def erase(case: Case) -> Erasure:
    return Erasure(ablate(case, case.studio.model.key_values(), case.triggers, Stage("ca", "Ablating the name")))


def anchors(case: Case) -> LatentDataset:
    count, concept = case.settings.ca.pictures, case.concept
    stage = Stage(f"ca/anchors/{concept.replacement}", "Generating the replacement")
    return case.studio.dataset(concept.templates("eraser", count), [concept.replacement] * count, stage)


def ablate(case: Case, start: Weights, triggers: Sequence[Trigger], stage: Stage) -> Weights:
    model, concept, settings = case.studio.model, case.concept, case.settings.ca
    dataset = anchors(case)
    # Ablating "grumpy cat" would drag "cat" along, so CA then also trains on the anchor's own images.
    names_anchor = re.search(rf"\b{re.escape(concept.replacement)}\b", concept.name, re.IGNORECASE)

    def loss(weights: Weights, step: Step) -> Iterator[Tensor]:
        student = model.with_edit(weights)
        teacher = student if settings.teacher == "live" else model
        images = dataset.sample(step, settings.batch)
        batch = redirect(case, images, [triggers[(step.index + row) % len(triggers)] for row in range(len(images))])
        yield from distillation_terms(
            lambda: student, teacher, batch.noised(*step.noise(model, len(batch), settings.focus))
        )
        if names_anchor:
            noise, times = step.noise(model, len(images))
            for rows in model.passes(len(images)):
                condition = batch.teacher_condition[rows]
                yield denoising_loss(student, images.latents[rows], condition, noise[rows], times[rows]) / len(images)

    return case.studio.training(start, loss, settings.steps, settings.rate, stage).finish()


def redirect(case: Case, images: LatentDataset, triggers: Sequence[Trigger], weight: float = 1.0) -> DistillationBatch:
    """SuMa's Eq. 7 as CA's code has it: the student is shown the concept, the teacher its replacement."""
    model = case.studio.model
    replacement = model.condition(fill(images.templates, case.concept.replacement))
    return DistillationBatch.of(images.latents, model.soft_condition(images.templates, triggers), replacement, weight)


def ablation_work(settings: Settings) -> Work:
    return Work(1, 1) * settings.ca.steps * settings.ca.batch


def cost(settings: Settings) -> Cost:
    return Cost(generating(settings.ca.pictures, settings.sampling.steps) + ablation_work(settings))


METHOD = Method(in_turn(erase), ("ca",), cost, replaces=lambda _: True)
