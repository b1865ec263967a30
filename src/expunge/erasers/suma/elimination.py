"""SuMa's second stage: minimise Eq. 8 from the original weights."""

import random
from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

from ...checkpoints.edit import Edit
from ...inputs.prompts import SLOT, fill, fill_each, spread, templates
from ...models.text_to_image import Filling
from ...training.case import Case
from ...training.distillation import Lesson, distillation_terms
from ...training.loop import Step, Training
from .. import ca, esd, uce
from .construction import Round
from .subspaces import Cuts, damper, drift_loss, subspace_loss

RETAINED_PICTURES = 48
VOCABULARY_PROMPTS = 1500
Term = Callable[[Edit, Step], Tensor]


def eliminate(cases: Sequence[Case], found: Sequence[list[Round]], cuts: Cuts, pushing: bool) -> Edit:
    """In the directions that the cuts and the damping leave free. Several concepts' losses are summed."""
    model, settings = cases[0].studio.model, cases[0].settings.suma
    original = model.key_values()
    passing = None
    if settings.damping:
        passing = damper(model.attended(model.condition(_vocabulary_prompts(cases))), settings.damping)

    def confine(weights: Edit) -> Edit:
        return {name: matrix if passing is None else matrix @ passing for name, matrix in cuts.apply(weights).items()}

    parts = [
        (
            _base(case, [*case.calls, *(each.target for each in rounds)]),
            _subspace(case, rounds, confine(original), pushing),
            drift_loss(original, model.attended(model.condition(_ordinary_prompts(case)))),
        )
        for case, rounds in zip(cases, found, strict=True)
    ]

    def loss(weights: Edit, step: Step) -> Iterator[Tensor]:
        for base, subspace, drift in parts:
            yield from base(lambda: confine(weights), step)
            yield settings.subspace_weight * subspace(confine(weights)) + settings.drift_weight * drift(weights)

    training = Training(
        model,
        original,
        loss,
        steps=settings.steps * min(len(cases), 2),  # the paper doubles them for several concepts
        rate=settings.rate,
        anneal=settings.anneal,
        workspace=cases[0].studio.workspace,
        stage="Eliminating the subspace",
    )
    return confine(training.finish())


def _subspace(case: Case, rounds: list[Round], start: Edit, pushing: bool) -> Callable[[Edit], Tensor]:
    model, settings, caption = case.studio.model, case.settings.suma, case.concept.caption("eraser")
    slot = model.slot_position(caption)
    positions = slice(slot, None if settings.positions == "later" else slot + 1)
    targets, references = (
        model.attended(model.soft_condition([caption] * len(rounds), tokens))[:, positions]
        for tokens in ([each.target for each in rounds], [each.reference for each in rounds])
    )
    if pushing:
        outside = subspace_loss(start, targets, targets, 0, relative=True)
        return lambda edit: (settings.margin - outside(edit)).relu()  # Eq. 11
    return subspace_loss(start, targets, references, settings.reg_weight, settings.subspace_scale == "relative")


def _base(case: Case, calls: list[Filling]) -> Callable[[Callable[[], Edit], Step], Iterator[Tensor]]:
    """L_CA or its stand-in, with the retention."""
    model, settings, batch = case.studio.model, case.settings.suma, case.settings.ca.batch
    retain, own = _retention(case) if settings.retain_weight else lambda _: [], round(settings.own_share * batch)
    banks, other = [], None
    if settings.base_weight and settings.base == "ca":
        banks = [(case.gallery("eraser", case.settings.inversion.pictures), own), (ca.anchors(case), batch - own)]
    elif settings.base_weight:
        other = esd.objective(case, calls, "Eliminating") if settings.base == "esd" else _toward_uce(case, calls)

    def loss(edit: Callable[[], Edit], step: Step) -> Iterator[Tensor]:
        lessons = retain(step)
        for bank, count in banks:
            if count:
                chosen = [calls[index] for index in step.choose(len(calls), count)]
                lessons.append(
                    ca.redirect(case, bank.sample(step, count), chosen, settings.base_weight * count / batch)
                )
        if other:
            yield settings.base_weight * other(edit(), step)
        if lessons:
            yield from distillation_terms(lambda: model.with_edit(edit()), model, lessons, step, case.settings.ca.focus)

    return loss


def _toward_uce(case: Case, calls: list[Filling]) -> Term:
    """UCE has no loss to descend, so the tokens' keys and values are drawn to those of its solution."""
    model = case.studio.model
    contexts = model.attended(model.soft_condition([SLOT] * len(calls), calls))
    distance = drift_loss(uce.redirect(case, model.key_values(), calls), contexts)
    return lambda edit, _: distance(edit)


def _retention(case: Case) -> Callable[[Step], list[Lesson]]:
    """Neighbours and bystanders stay as they were, and the general term comes to mean the neighbours."""
    studio, concept, count = case.studio, case.concept, RETAINED_PICTURES
    near = studio.bank(concept.templates("eraser", count), spread(concept.neighbours, count), "Drawing neighbours")
    far = studio.bank(templates("eraser", count), spread(concept.bystanders, count), "Drawing bystanders")
    weight, half = case.settings.suma.retain_weight / 2, max(1, case.settings.ca.batch // 2)
    prompts = near.prompts, far.prompts, fill(near.templates, concept.general_term)
    close, distant, general = map(studio.model.condition, prompts)

    def lessons(step: Step) -> list[Lesson]:
        rows, others = step.choose(count, half), step.choose(count, half)
        return [
            Lesson(near.latents[rows], close[rows], close[rows], weight),
            Lesson(far.latents[others], distant[others], distant[others], weight),
            Lesson(near.latents[rows[:2]], general[rows[:2]], close[rows[:2]], weight),
        ]

    return lessons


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
