"""SuMa's first stage: find the tokens that span the concept, and a harmless reference for each."""

from dataclasses import dataclass

from torch import Tensor

from ...checkpoints.edit import Weights
from ...models.sampling import SampleBatch
from ...models.text_to_image import SoftPrompt, TextToImage, Trigger
from ...training.cache import Stage
from ...training.case import Case
from ...training.inversion import invert
from ...training.studio import LatentDataset
from .. import ca, esd, uce
from ..erasure import Reference
from .subspaces import Cuts

PREVIEWS = 8
FAILED_RATE = 1 / PREVIEWS
CUT_TEMPLATES = 4


@dataclass(frozen=True)
class Round:
    target: SoftPrompt  # u_j
    reference: SoftPrompt  # v_j
    preview: Reference


def construct(case: Case, cuts: Cuts) -> tuple[list[Round], Cuts]:
    """Remove the name; then, round by round, find a token that still gives the concept and remove that."""
    model, settings = case.studio.model, case.settings.suma
    original = edit = model.key_values()
    forms = case.concept.templates("eraser", CUT_TEMPLATES)
    dataset, rounds = case.dataset("eraser", case.settings.inversion.pictures), list[Round]()
    target: Trigger = case.triggers[0]
    reference: Trigger = settings.start_word
    for number in range(1, settings.rounds + 2):
        if settings.construction == "cut":
            contexts = [model.soft_condition(forms, [each] * len(forms)).tokens for each in (target, reference)]
            cuts = cuts.extended(original, model.heads, *contexts)
            edit = cuts.apply(original)
        if number > settings.rounds or _fruitless(case, rounds) == settings.patience:
            break  # ablations do not carry over to the elimination, so the last would be wasted
        stage = Stage(f"suma/{number}", f"Round {number}")
        if settings.construction == "ablate":
            edit = remove(case, edit, target, stage.child("ablate", "ablating"))
        rounds.append(find_tokens(case, model.with_edit(edit), dataset, number, stage))
        target, reference = rounds[-1].target, rounds[-1].reference
    return rounds, cuts


def remove(case: Case, start: Weights, token: Trigger, stage: Stage) -> Weights:
    """One token, by the base method."""
    if (base := case.settings.suma.base) == "uce":
        return uce.redirect(case, start, [token])
    return (ca.ablate if base == "ca" else esd.train)(case, start, [token], stage)


def preview(case: Case, model: TextToImage, token: SoftPrompt, stream: int, stage: Stage) -> tuple[float, Tensor]:
    """How often a token gives the concept, and its images."""
    studio = case.studio.on(model)
    forms = case.concept.templates("eraser", PREVIEWS)
    latents = studio.generate(
        SampleBatch.seeded(forms, studio.cache.seed, "suma/preview", stream, trigger=token), stage
    )
    return sum(case.shows(latents)) / PREVIEWS, model.decode(latents)


def find_tokens(case: Case, edited: TextToImage, dataset: LatentDataset, number: int, stage: Stage) -> Round:
    """The final token of an inversion, and the latest early one that does not yet give the concept."""
    model, settings, inversion = case.studio.model, case.settings.suma, case.settings.inversion
    latest = min(settings.reference_step, inversion.steps)
    early = tuple(latest >> halvings for halvings in range(latest.bit_length()))
    start = [model.word_vector(settings.start_word)]
    history = invert(case.studio.on(edited), dataset, start, inversion, stage.child("invert", "inverting"), early)
    tokens = {step: token for step, (token,) in history}
    fallback = case.concept.general_term if settings.reference == "general" else case.concept.replacement
    tokens[0] = model.word_vector(fallback)

    def previewed(generator: TextToImage, step: int, role: str) -> tuple[float, Tensor]:
        return preview(case, generator, tokens[step], number, stage.child(f"{role}/{step}", f"{role} at step {step}"))

    target_rate, target_images = previewed(edited, inversion.steps, "target")
    for step in {"harmless": (*early, 0), "fixed": (latest,), "general": (0,)}[settings.reference]:
        # On the original, since its weights define the reference subspace.
        reference_rate, reference_images = previewed(model, step, "reference")
        if reference_rate == 0:
            break
    shown = Reference(number, step, reference_rate, target_rate, reference_images, target_images)
    return Round(tokens[inversion.steps], tokens[step], shown)


def _fruitless(case: Case, rounds: list[Round]) -> int:
    """Cutting on after inversion fails, or finds no reference, harms the neighbours and erases no more."""
    failed = sum(found.preview.target_rate <= FAILED_RATE for found in rounds)
    sought = case.settings.suma.reference == "harmless"
    return max(failed, sum(found.preview.step == 0 for found in rounds if sought))
