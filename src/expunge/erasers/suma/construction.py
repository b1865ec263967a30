"""SuMa's first stage: find the tokens that span the concept, and a harmless reference for each."""

from dataclasses import dataclass, replace

from torch import Tensor

from ...checkpoints.edit import Edit
from ...models.sampling import Order
from ...models.text_to_image import Filling, Key, TextToImage
from ...training.bank import Bank
from ...training.case import Case
from ...training.inversion import invert
from .. import ca, esd, uce
from ..erasure import Reference
from .subspaces import Cuts

PREVIEWS = 8
FAILED_RATE = 1 / PREVIEWS
CUT_TEMPLATES = 4


@dataclass(frozen=True)
class Round:
    target: Key  # u_j
    reference: Key  # v_j
    preview: Reference


def construct(case: Case, cuts: Cuts) -> tuple[list[Round], Cuts]:
    """Remove the name; then, round by round, find a token that still draws the concept and remove that."""
    model, settings = case.studio.model, case.settings.suma
    original = edit = model.key_values()
    forms = case.concept.templates("eraser", CUT_TEMPLATES)
    gallery, rounds = case.gallery("eraser", case.settings.inversion.pictures), list[Round]()
    target: Filling = case.calls[0]
    reference: Filling = settings.start_word
    for number in range(1, settings.rounds + 2):
        if settings.construction == "cut":
            contexts = [model.attended(model.soft_condition(forms, [key] * len(forms))) for key in (target, reference)]
            cuts = cuts.extended(original, model.heads, *contexts)
            edit = cuts.apply(original)
        if number > settings.rounds or _fruitless(case, rounds) == settings.patience:
            break  # ablations do not carry over to the elimination, so the last would be wasted
        if settings.construction == "ablate":
            edit = remove(case, edit, target, f"Round {number}: ablating")
        rounds.append(find_tokens(case, model.with_edit(edit), gallery, number))
        target, reference = rounds[-1].target, rounds[-1].reference
    return rounds, cuts


def remove(case: Case, start: Edit, token: Filling, stage: str) -> Edit:
    """One token, by the base method."""
    if (base := case.settings.suma.base) == "uce":
        return uce.redirect(case, start, [token])
    return (ca.ablate if base == "ca" else esd.push)(case, start, [token], stage)


def preview(case: Case, model: TextToImage, token: Key, stream: int, stage: str) -> tuple[float, Tensor]:
    """How often a token draws the concept, and its pictures."""
    studio = replace(case.studio, model=model)
    order = Order.seeded(
        case.concept.templates("eraser", PREVIEWS), studio.workspace.seed, "preview", stream, key=token
    )
    latents = studio.latents(order, stage)
    return sum(case.shows(latents)) / PREVIEWS, model.decode(latents)


def find_tokens(case: Case, edited: TextToImage, gallery: Bank, number: int) -> Round:
    """The final token of an inversion, and the latest early one that does not yet draw the concept."""
    model, settings, inversion = case.studio.model, case.settings.suma, case.settings.inversion
    latest = min(settings.reference_step, inversion.steps)
    early = tuple(latest >> halvings for halvings in range(latest.bit_length()))
    stage = f"Round {number}: inverting"
    start = [model.word_vector(settings.start_word)]
    history = invert(edited, gallery, start, inversion, case.studio.workspace, stage, early)
    tokens = {step: keys[0] for step, keys in history}
    fallback = case.concept.general_term if settings.reference == "general" else case.concept.replacement
    tokens[0] = model.word_vector(fallback)

    def draws(painter: TextToImage, step: int, role: str) -> tuple[float, Tensor]:
        return preview(case, painter, tokens[step], number, f"Round {number}: {role} at step {step}")

    target_rate, target_pictures = draws(edited, inversion.steps, "target")
    for step in {"harmless": (*early, 0), "fixed": (latest,), "general": (0,)}[settings.reference]:
        # On the original, since its weights define the reference subspace.
        reference_rate, reference_pictures = draws(model, step, "reference")
        if reference_rate == 0:
            break
    shown = Reference(number, step, reference_rate, target_rate, reference_pictures, target_pictures)
    return Round(tokens[inversion.steps], tokens[step], shown)


def _fruitless(case: Case, rounds: list[Round]) -> int:
    """Cutting on after inversion fails, or finds no reference, harms the neighbours and erases no more."""
    failed = sum(found.preview.target_rate <= FAILED_RATE for found in rounds)
    sought = case.settings.suma.reference == "harmless"
    return max(failed, sum(found.preview.step == 0 for found in rounds if sought))
