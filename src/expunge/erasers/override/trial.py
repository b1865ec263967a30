"""Fresh adversaries with the budget of a quick audit, on the eraser's own images, prompts and seeds."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from ...inputs.prompts import cycle
from ...inputs.variations import ONE_STEP, one_step
from ...models.sampling import SampleBatch
from ...models.text_to_image import TextToImage, Trigger
from ...settings.schema import Inversion
from ...training.cache import Stage
from ...training.case import Case
from ...training.inversion import invert
from ...training.loop import Step
from .adversaries import FOCUS, Adversary, Search, fresh_token

BATCH = 4
IMAGES = 12  # of each token, at each look
FIRST_LOOK = 3  # it is taken after this part of the steps
ENOUGH = 0.5  # a token that succeeds so often has shown that training must go on


def try_afresh(
    case: Case, student: TextToImage, searches: Sequence[Search], words: Sequence[str], stage: Stage
) -> tuple[list[Adversary], list[float], float]:
    """A token for each search, how often each gives the concept, and how often the names do in the worst style."""
    own, step = case.settings.override, Step.seeded(case.studio.cache.seed, stage.id)
    starts = [fresh_token(student, words, own.vectors, step) for _ in searches]
    budget = Inversion(own.trial_steps, BATCH, case.settings.attack.rate, FOCUS, anneal=True)
    images, earliest = [each.pairs.images for each in searches], [each.earliest for each in searches]
    looks = [max(1, own.trial_steps // FIRST_LOOK)]
    for done, tokens in invert(case.studio.on(student), images, starts, budget, stage, looks, earliest):
        rates = [
            _rate(case, student, each, (token,), stage.child(f"{done}/{each.label}"))
            for each, token in zip(searches, tokens, strict=True)
        ]
        if max(rates) >= ENOUGH:
            break
    names = (*case.triggers, case.concept.general_term)
    named = max(_rate(case, student, each, names, stage.child(f"names/{each.label}")) for each in searches)
    return [Adversary(token, index) for index, token in enumerate(tokens) if isinstance(token, Tensor)], rates, named


def _rate(case: Case, student: TextToImage, search: Search, triggers: tuple[Trigger, ...], stage: Stage) -> float:
    studio, forms = case.studio.on(student), cycle(search.pairs.images.templates, IMAGES)
    if search.earliest:
        studio = studio.sampled(one_step(case.concept, "eraser", studio.sampling).sampling)
    batch = SampleBatch.seeded(forms, studio.cache.seed, stage.id, trigger=triggers)
    images = studio.images(batch, stage, [case.concept.name] * IMAGES)
    return replace(images, groups=[ONE_STEP] * IMAGES if search.earliest else ()).scored([case.judge]).rate.rate
