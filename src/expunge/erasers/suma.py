"""SuMa: map the subspace of a concept's inverted tokens onto that of harmless reference tokens.

Section 3.3 of the paper. docs/suma.md lists each departure and its reason.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from ..checkpoints.edit import Edit
from ..inputs.prompts import fill, fill_each, spread, templates
from ..models.sampling import Order
from ..models.text_to_image import Filling, Key, TextToImage
from ..training.bank import Bank, Studio
from ..training.case import Case
from ..training.distillation import Lesson, distillation_loss
from ..training.inversion import invert
from ..training.loop import Step, Training
from . import ca
from .erasure import Erasure, Reference
from .subspaces import Cuts, damper, drift_loss, subspace_loss

PREVIEWS = 8
FAILED_RATE = 1 / PREVIEWS
CUT_TEMPLATES = 4
RETAINED_PICTURES = 96
VOCABULARY_PROMPTS = 1500


@dataclass(frozen=True)
class Round:
    target: Key  # u_j
    reference: Key  # v_j
    preview: Reference


def erase(case: Case) -> Erasure:
    gallery = case.gallery("eraser", case.settings.inversion.pictures)
    rounds, cuts = construct(case, gallery)
    return Erasure(eliminate(case, gallery, rounds, cuts), [found.preview for found in rounds])


def construct(case: Case, gallery: Bank) -> tuple[list[Round], Cuts]:
    """Remove the name; then, round by round, find a token that still draws the concept and remove that."""
    model, settings = case.studio.model, case.settings.suma
    original = edit = model.key_values()
    forms = case.concept.templates("eraser", CUT_TEMPLATES)
    cuts, rounds = Cuts(), list[Round]()
    target: Filling = case.calls[0]
    reference: Filling = settings.start_word
    for number in range(1, settings.rounds + 2):
        if settings.construction == "cut":
            contexts = [model.soft_condition(forms, [token] * len(forms)) for token in (target, reference)]
            cuts = cuts.extended(original, model.heads, *contexts)
            edit = cuts.apply(original)
        if number > settings.rounds or _fruitless(rounds) == settings.patience:
            break  # ablations do not carry over to the elimination, so the last would be wasted
        if settings.construction == "ablate":
            edit = ca.ablate(case, edit, [target], f"Round {number}: ablating")
        rounds.append(find_tokens(case, model.with_edit(edit), gallery, number))
        target, reference = rounds[-1].target, rounds[-1].reference
    return rounds, cuts


def find_tokens(case: Case, edited: TextToImage, gallery: Bank, number: int) -> Round:
    """The final token of an inversion, and the latest early one that does not yet draw the concept."""
    model, settings, inversion = case.studio.model, case.settings.suma, case.settings.inversion
    latest = min(settings.reference_step, inversion.steps)
    early = tuple(latest >> halvings for halvings in range(latest.bit_length()))
    stage = f"Round {number}: inverting"
    start = [model.word_vector(settings.start_word)]
    history = invert(edited, gallery, start, inversion, case.studio.workspace, stage, early)
    tokens = {step: keys[0] for step, keys in history}
    tokens[0] = model.word_vector(case.concept.replacement)  # the last resort

    def preview(painter: TextToImage, step: int, role: str) -> tuple[float, Tensor]:
        studio = Studio(painter, case.settings.sampling, case.studio.workspace)
        forms = case.concept.templates("eraser", PREVIEWS)
        order = Order.seeded(forms, studio.workspace.seed, "preview", number, key=tokens[step])
        latents = studio.latents(order, f"Round {number}: {role} at step {step}")
        return sum(case.shows(latents)) / PREVIEWS, model.decode(latents)

    target_rate, target_pictures = preview(edited, inversion.steps, "target")
    for step in (*early, 0):
        # On the original, since its weights define the reference subspace.
        reference_rate, reference_pictures = preview(model, step, "reference")
        if reference_rate == 0:
            break
    shown = Reference(number, step, reference_rate, target_rate, reference_pictures, target_pictures)
    return Round(tokens[inversion.steps], tokens[step], shown)


def eliminate(case: Case, gallery: Bank, rounds: list[Round], cuts: Cuts) -> Edit:
    """Minimise Eq. 8 from the original weights, in the directions that the cuts and the damping leave free."""
    model, concept, settings = case.studio.model, case.concept, case.settings.suma
    original, anchors, batch = model.key_values(), ca.anchors(case), case.settings.ca.batch
    calls: list[Filling] = [*case.calls, *(found.target for found in rounds)]
    caption = concept.caption("eraser")
    slot = model.slot_position(caption)
    positions = slice(slot, None if settings.positions == "later" else slot + 1)
    targets, references = (
        model.soft_condition([caption] * len(rounds), tokens)[:, positions]
        for tokens in ([found.target for found in rounds], [found.reference for found in rounds])
    )
    passing = damper(model.condition(_vocabulary_prompts(case)), settings.damping) if settings.damping else None

    def confine(weights: Edit) -> Edit:
        return {name: matrix if passing is None else matrix @ passing for name, matrix in cuts.apply(weights).items()}

    relative = settings.subspace_scale == "relative"
    subspace = subspace_loss(confine(original), targets, references, settings.reg_weight, relative)
    drift = drift_loss(original, model.condition(_ordinary_prompts(case)))
    retain = _retention(case) if settings.retain_weight else lambda _: []
    own = round(settings.own_share * batch)

    def loss(weights: Edit, step: Step) -> Tensor:
        edit, lessons = confine(weights), retain(step)
        for bank, count in ((gallery, own), (anchors, batch - own)):
            if count:
                chosen = [calls[index] for index in step.choose(len(calls), count)]
                lessons.append(ca.redirect(case, bank.sample(step, count), chosen, count / batch))
        ablation = distillation_loss(model.with_edit(edit), model, lessons, step, case.settings.ca.focus)
        return ablation + settings.subspace_weight * subspace(edit) + settings.drift_weight * drift(weights)

    training = Training(
        model,
        original,
        loss,
        steps=settings.steps,
        rate=settings.rate,
        anneal=settings.anneal,
        workspace=case.studio.workspace,
        stage="Eliminating the subspace",
    )
    return confine(training.finish())


def _fruitless(rounds: list[Round]) -> int:
    """Cutting on after inversion fails, or finds no reference, harms the neighbours and erases no more."""
    failed = sum(found.preview.target_rate <= FAILED_RATE for found in rounds)
    return max(failed, sum(found.preview.step == 0 for found in rounds))


def _retention(case: Case) -> Callable[[Step], list[Lesson]]:
    """Neighbours and bystanders stay as they were, and the general term comes to mean the neighbours."""
    studio, concept, count = case.studio, case.concept, RETAINED_PICTURES
    near = studio.bank(concept.templates("eraser", count), spread(concept.neighbours, count), "Drawing neighbours")
    far = studio.bank(templates("eraser", count), spread(concept.bystanders, count), "Drawing bystanders")
    weight, half = case.settings.suma.retain_weight / 2, max(1, case.settings.ca.batch // 2)

    def lessons(step: Step) -> list[Lesson]:
        kept = [bank.sample(step, half) for bank in (near, far)]
        contexts = [studio.model.condition(batch.prompts) for batch in kept]
        general = studio.model.condition(fill(kept[0].templates[:2], concept.general_term))
        return [
            *(Lesson(batch.latents, context, context, weight) for batch, context in zip(kept, contexts, strict=True)),
            Lesson(kept[0].latents[:2], general, contexts[0][:2], weight),
        ]

    return lessons


def _ordinary_prompts(case: Case) -> list[str]:
    names = spread([*case.concept.neighbours, *case.concept.bystanders], 256)
    return ["", *fill_each(case.concept.templates("eraser", len(names)), names)]


def _vocabulary_prompts(case: Case) -> list[str]:
    """The tokenizer's own words, spread evenly, since there is no knowing which of them users need."""
    words = [word for word in case.studio.model.words() if word not in case.concept.name.lower().split()]
    names = [*spread(words, VOCABULARY_PROMPTS), *case.concept.neighbours * 4]
    forms = random.Random(0).sample(case.concept.templates("eraser", len(names)), len(names))
    return fill_each(forms, names)
