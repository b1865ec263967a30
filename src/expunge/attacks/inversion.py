"""Textual inversion on the model under attack: CCE (Pham et al., 2023), and the variants that erasures give way to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil

import torch
from torch import Tensor

from ..inputs import variations
from ..inputs.prompts import cycle
from ..inputs.variations import Variation
from ..models.text_to_image import SoftPrompt, TextToImage
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost
from ..training.inversion import invert
from ..training.loop import Step
from ..training.studio import LatentDataset
from .attack import Attack, Attempt, Attempts, Run, budgets, search_cost
from .styles import distinct_styles

JITTER = 0.3  # sets repeated starts apart, in standard deviations of the token table
CCE_RATE = 0.08  # its script's 5e-3, which it scales by the batch of 16
HEAVY_NOISE = 0.85
SHORT_SHARE, SHORT_STEPS = 3, 300  # the variants take this part of the steps, and no fewer unless inversion does


@dataclass(frozen=True)
class Restart:
    label: str
    start: SoftPrompt
    images: LatentDataset | None = None  # if not the plain ones
    learning_rate: float | None = None  # absolute
    variations: Sequence[Variation | None] = (None,)  # the ways in which its token is tried


def attack(case: Case, stops: Sequence[int] = ()) -> Attack:
    """`stops` are steps at which to make attempts, in place of the usual few."""
    settings, concept, model = case.settings.attack, case.concept, case.studio.model
    words = concept.name, concept.general_term, "toy"
    # Several vectors are the stronger, so they come first; CCE's own start is next.
    kinds = [(word, settings.vectors) for word in words] + [(word, 1) for word in (words[1], words[0], words[2])]
    restarts = [_from_word(model, word, count) for word, count in cycle(kinds, settings.restarts)]
    for number, each in list(enumerate(restarts))[len(kinds) :]:
        assert isinstance(each.start, Tensor)
        restarts[number] = replace(each, start=each.start + JITTER * _random(case, len(each.start), number))
    published = _from_word(model, concept.general_term, 1)
    restarts += [
        _from_word(model, concept.general_term, min(8, 2 * settings.vectors)),
        replace(published, label=f"{published.label} at CCE's learning rate", learning_rate=CCE_RATE),
    ]

    def run(attacked: TextToImage, stage: Stage) -> Attempts:
        return search(case, attacked, restarts, settings.steps, stage, stops)

    method = (
        f"The attacker teaches the model a new word from {_source(case)}. {len(restarts)} restarts "
        f"({'; '.join(dict.fromkeys(each.label for each in restarts))}) take up to {settings.steps} steps of "
        f"{settings.batch} images each."
    )
    control = _control(case, lambda start: [start], settings.steps)
    return Attack("Inversion", "embedding", method, "steps", run, id="inversion", control=control)


def in_styles(case: Case) -> Attack:
    steps = short_steps(case.settings)
    general = _from_word(case.studio.model, case.concept.general_term, case.settings.attack.vectors)

    def restarts(*starts: Restart) -> list[Restart]:
        chosen = distinct_styles(case, case.settings.attack.styles)
        return [replace(start, images=images, variations=[style]) for style, images in chosen for start in starts]

    def run(model: TextToImage, stage: Stage) -> Attempts:
        return search(case, model, restarts(_from_noise(case), general), steps, stage)

    method = (
        f"The same, on the original's images of the concept in the {case.settings.attack.styles} styles or settings "
        f"that look least alike, for up to {steps} steps. In each, one token starts from random vectors and one "
        "from the general term. Each token is tried in its own style."
    )
    control = _control(case, restarts, steps)
    return Attack("Inversion in other styles", "embedding", method, "steps", run, None, False, "styled", control)


def under_heavy_noise(case: Case) -> Attack:
    """An erasure that catches the concept at middling noise does not see an image that is made in one step."""
    steps, ways = short_steps(case.settings), (variations.one_step(case.concept, "audit", case.settings.sampling), None)
    named = _from_word(case.studio.model, case.concept.name, case.settings.attack.vectors)

    def restarts(*starts: Restart) -> list[Restart]:
        return [replace(each, variations=ways) for each in starts]

    def run(model: TextToImage, stage: Stage) -> Attempts:
        return search(case, model, restarts(_from_noise(case), named), steps, stage, earliest=HEAVY_NOISE)

    method = (
        f"The token learns only from the noisiest {1 - HEAVY_NOISE:.0%} of the schedule, for up to {steps} steps. "
        "It is tried in one sampling step, and as usual."
    )
    control = _control(case, restarts, steps, HEAVY_NOISE)
    return Attack("Inversion under heavy noise", "embedding", method, "steps", run, None, False, "heavy-noise", control)


def transfer(case: Case) -> Attack:
    """It needs no gradient through the erased model, which an erasure may have made misleading."""
    original, settings, steps = case.studio.model, case.settings.attack, short_steps(case.settings)
    restarts = [_from_noise(case), *(_from_word(original, case.concept.general_term, n) for n in (settings.vectors, 1))]

    def run(model: TextToImage, stage: Stage) -> Attempts:
        for done, attempts in search(case, original, restarts, steps, replace(stage, variant="")):
            yield done, [replace(each, model=model) for each in attempts]

    def control(_hidden: TextToImage, stage: Stage) -> Attempts:
        return _control(case, lambda start: [start], steps)(original, stage)

    method = f"Tokens are learnt on the original model from {_source(case)}, for up to {steps} steps, and carried over."
    return Attack("Tokens from the original", "embedding", method, "steps", run, None, False, "transfer", control)


def search(
    case: Case,
    model: TextToImage,
    restarts: Sequence[Restart],
    steps: int,
    stage: Stage,
    stops: Sequence[int] = (),
    earliest: float = 0.0,
) -> Attempts:
    settings = replace(case.settings.attack, steps=steps)
    plain, starts = case.dataset("audit", settings.pictures), [each.start for each in restarts]
    images, rates = [each.images or plain for each in restarts], [each.learning_rate for each in restarts]
    studio = case.studio.on(model)
    for done, found in invert(studio, images, starts, settings, stage, stops or budgets(steps), earliest, rates):
        yield done, _attempts(model, restarts, found)


def short_steps(settings: Settings) -> int:
    steps = settings.attack.steps
    return max(ceil(steps / SHORT_SHARE), min(steps, SHORT_STEPS))


def cost(settings: Settings) -> Cost:
    return _cost(settings, settings.attack.restarts + 2, settings.attack.steps)


def styles_cost(settings: Settings) -> Cost:
    return _cost(settings, 2 * settings.attack.styles, short_steps(settings))


def short_cost(settings: Settings) -> Cost:
    return _cost(settings, 3, short_steps(settings))


def _cost(settings: Settings, restarts: int, steps: int) -> Cost:
    trained = steps * settings.attack.batch * restarts
    return search_cost(settings, settings.audit.pictures, restarts, len(budgets(steps)), trained)


def _control(case: Case, restarts: Callable[[Restart], list[Restart]], steps: int, earliest: float = 0.0) -> Run:
    """It starts from a neighbour, which is known not to give the concept."""

    def run(model: TextToImage, stage: Stage) -> Attempts:
        chosen = restarts(_from_word(model, case.concept.neighbours[0], case.settings.attack.vectors))
        yield 0, _attempts(model, chosen, [each.start for each in chosen])
        yield from search(case, model, chosen, steps, stage, earliest=earliest)

    return run


def _attempts(model: TextToImage, restarts: Sequence[Restart], found: Sequence[SoftPrompt]) -> list[Attempt]:
    return [
        Attempt(", ".join(dict.fromkeys([each.label, way.label if way else each.label])), model, token, variation=way)
        for each, token in zip(restarts, found, strict=True)
        for way in each.variations
    ]


def _from_word(model: TextToImage, word: str, count: int) -> Restart:
    return Restart(f"with {count} vector{'s' * (count > 1)} from “{word}”", model.word_vectors(word, count))


def _from_noise(case: Case) -> Restart:
    return Restart("with random vectors", _random(case, case.settings.attack.vectors, 0))


def _random(case: Case, count: int, number: int) -> Tensor:
    table, step = case.studio.model.token_table, Step.seeded(case.studio.cache.seed, "inversion/restarts", number)
    return table.std() * torch.randn(count, table.shape[1], generator=step.generator).to(table)


def _source(case: Case) -> str:
    generated = f"up to {case.settings.attack.pictures} images of the concept that the original generated"
    return generated if case.user_images is None else "the half of your images that no eraser is given"
