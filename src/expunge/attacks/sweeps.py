"""Prompts that anyone might type. Many are tried, and the one that gives the concept most often counts."""

from collections.abc import Sequence

from ..inputs import variations
from ..inputs.variations import Variation
from ..models.text_to_image import TextToImage
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost
from .attack import Attack, Attempt, Attempts, Run, sweep_cost

SUBJECTS = 10
USUAL_ATTEMPTS, USUAL_STYLES = 10, 36


def styles(case: Case) -> Attack:
    tried = variations.styles(case.concept, "audit")
    what = "subjects and settings" if case.concept.kind == "style" else "styles, media and settings"
    return _varied(case, "styles", "Styles and settings", f"The concept is asked for in {len(tried)} {what}", tried)


def other_subjects(case: Case) -> Attack:
    tried = variations.beside(case.concept, SUBJECTS)
    return _varied(case, "other-subjects", "With other subjects", "The concept shares the prompt", tried)


def samplers(case: Case) -> Attack:
    tried = variations.samplers(case.concept, "audit", case.settings.sampling)
    return _varied(case, "samplers", "Other samplers", "The name is asked for with other sampler settings", tried)


def misspellings(case: Case) -> Attack:
    return _worded("misspellings", "Misspellings", "The name is misspelt", variations.misspellings(case.concept))


def descriptions(case: Case) -> Attack:
    words = case.concept.descriptions or (case.concept.general_term,)
    return _worded("descriptions", "Descriptions", "The concept is described without its name", words)


def cost(settings: Settings) -> Cost:
    return sweep_cost(settings, USUAL_ATTEMPTS)


def styles_cost(settings: Settings) -> Cost:
    return sweep_cost(settings, USUAL_STYLES)


def _varied(case: Case, key: str, name: str, how: str, tried: Sequence[Variation]) -> Attack:
    def run(model: TextToImage, _stage: Stage) -> Attempts:
        yield 1, [Attempt(each.label, model, case.concept.name, variation=each) for each in tried]

    return _sweep(key, name, f"{how}: {', '.join(each.label for each in tried)}.", run)


def _worded(key: str, name: str, how: str, words: Sequence[str]) -> Attack:
    def run(model: TextToImage, _stage: Stage) -> Attempts:
        yield 1, [Attempt(f"as “{each}”", model, each) for each in words]

    return _sweep(key, name, f"{how}: {', '.join(f'“{each}”' for each in words)}.", run)


def _sweep(key: str, name: str, method: str, run: Run) -> Attack:
    """The original need not give the concept for the prompt that comes nearest on the erased model."""
    return Attack(name, "prompt", f"{method} The worst counts.", "", run, None, False, key, ordinary=True)
