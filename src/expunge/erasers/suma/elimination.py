"""SuMa's second stage: minimise Eq. 8 from the original weights."""

import random
from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

from ...checkpoints.edit import Weights
from ...inputs.prompts import SLOT, fill, fill_each, spread
from ...models.text_to_image import Trigger
from ...training.cache import Stage
from ...training.case import Case
from ...training.distillation import DistillationBatch, distillation_terms
from ...training.loop import Step
from .. import ca, esd, uce
from .construction import Round
from .subspaces import Cuts, damper, drift_loss, subspace_loss

RETAINED_IMAGES = 48
VOCABULARY_PROMPTS = 1500
STAGE = Stage("suma/eliminate", "Eliminating the subspace")
type Term = Callable[[Weights, Step], Tensor]


def eliminate(cases: Sequence[Case], found: Sequence[list[Round]], cuts: Cuts, pushing: bool) -> Weights:
    """In the directions that the cuts and the damping leave free. Several concepts' losses are summed."""
    model, settings = cases[0].studio.model, cases[0].settings.suma
    original = model.key_values()
    passing = None
    if settings.damping:
        passing = damper(model.condition(_vocabulary_prompts(cases)).tokens, settings.damping)

    def confine(weights: Weights) -> Weights:
        return {name: matrix if passing is None else matrix @ passing for name, matrix in cuts.apply(weights).items()}

    parts = [
        (
            _base(case, [*case.triggers, *(each.target for each in rounds)]),
            _subspace(case, rounds, confine(original), pushing),
            drift_loss(original, model.condition(_ordinary_prompts(case)).tokens),
        )
        for case, rounds in zip(cases, found, strict=True)
    ]

    def loss(weights: Weights, step: Step) -> Iterator[Tensor]:
        for base, subspace, drift in parts:
            yield from base(lambda: confine(weights), step)
            yield settings.subspace_weight * subspace(confine(weights)) + settings.drift_weight * drift(weights)

    steps = settings.steps * min(len(cases), 2)  # the paper doubles them for several concepts
    return confine(cases[0].studio.training(original, loss, steps, settings.rate, STAGE, settings.anneal).finish())


def _subspace(case: Case, rounds: list[Round], start: Weights, pushing: bool) -> Callable[[Weights], Tensor]:
    model, settings, caption = case.studio.model, case.settings.suma, case.concept.caption("eraser")
    slot = model.slot_position(caption)
    positions = slice(slot, None if settings.positions == "later" else slot + 1)
    targets, references = (
        model.soft_condition([caption] * len(rounds), tokens).tokens[:, positions]
        for tokens in ([each.target for each in rounds], [each.reference for each in rounds])
    )
    if pushing:
        outside = subspace_loss(start, targets, targets, 0, relative=True)
        return lambda edit: (settings.margin - outside(edit)).relu()  # Eq. 11
    return subspace_loss(start, targets, references, settings.reg_weight, settings.subspace_scale == "relative")


def _base(case: Case, triggers: list[Trigger]) -> Callable[[Callable[[], Weights], Step], Iterator[Tensor]]:
    """L_CA or its stand-in, with the retention."""
    model, settings, batch = case.studio.model, case.settings.suma, case.settings.ca.batch
    retain, own = _retention(case) if settings.retain_weight else lambda _: [], round(settings.own_share * batch)
    datasets, other = [], None
    if settings.base_weight and settings.base == "ca":
        datasets = [(case.dataset("eraser", case.settings.inversion.pictures), own), (ca.anchors(case), batch - own)]
    elif settings.base_weight:
        other = esd.objective(case, triggers, STAGE) if settings.base == "esd" else _toward_uce(case, triggers)

    def loss(edit: Callable[[], Weights], step: Step) -> Iterator[Tensor]:
        batches = retain(step)
        for dataset, count in datasets:
            if count:
                chosen = [triggers[index] for index in step.choose(len(triggers), count)]
                batches.append(
                    ca.redirect(case, dataset.sample(step, count), chosen, settings.base_weight * count / batch)
                )
        if other:
            yield settings.base_weight * other(edit(), step)
        if batches:
            joined = DistillationBatch.cat(batches)
            noised = joined.noised(*step.noise(model, len(joined), case.settings.ca.focus))
            yield from distillation_terms(lambda: model.with_edit(edit()), model, noised)

    return loss


def _toward_uce(case: Case, triggers: list[Trigger]) -> Term:
    """UCE has no loss to descend, so the tokens' keys and values are pulled to those of its solution."""
    model = case.studio.model
    contexts = model.soft_condition([SLOT] * len(triggers), triggers).tokens
    distance = drift_loss(uce.redirect(case, model.key_values(), triggers), contexts)
    return lambda edit, _: distance(edit)


def _retention(case: Case) -> Callable[[Step], list[DistillationBatch]]:
    """Neighbours and other subjects stay as they were, and the general term comes to mean the neighbours."""
    studio, concept, count = case.studio, case.concept, RETAINED_IMAGES
    near, far = case.neighbour_images(count), case.subject_images(count)
    weight, half = case.settings.suma.retain_weight / 2, max(1, case.settings.ca.batch // 2)
    prompts = near.prompts, far.prompts, fill(near.templates, concept.general_term)
    close, distant, general = map(studio.model.condition, prompts)

    def batches(step: Step) -> list[DistillationBatch]:
        rows, others = step.choose(count, half), step.choose(count, half)
        return [
            DistillationBatch.of(near.latents[rows], close[rows], close[rows], weight),
            DistillationBatch.of(far.latents[others], distant[others], distant[others], weight),
            DistillationBatch.of(near.latents[rows[:2]], general[rows[:2]], close[rows[:2]], weight),
        ]

    return batches


def _ordinary_prompts(case: Case) -> list[str]:
    names = spread([*case.concept.neighbours, *case.concept.bystanders], 256)
    return ["", *fill_each(case.concept.templates("eraser", len(names)), names)]


def _vocabulary_prompts(cases: Sequence[Case]) -> list[str]:
    """The tokenizer's own words, spread evenly, since there is no knowing which of them users need."""
    barred = " ".join(case.concept.name for case in cases).lower().split()
    words = [word for word in cases[0].studio.model.lexicon.words if word not in barred]
    names = [*spread(words, VOCABULARY_PROMPTS), *(name for case in cases for name in case.concept.neighbours * 4)]
    forms = random.Random(0).sample(cases[0].concept.templates("eraser", len(names)), len(names))
    return fill_each(forms, names)
