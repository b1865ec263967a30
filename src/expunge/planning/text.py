"""The cases of a text model. Everything that can be refused is refused here, before any training."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import ceil
from typing import Any

from ..errors import InputError
from ..inputs.concept import USUAL_NEIGHBOURS, Concept, ConceptRequest
from ..inputs.embeddings import read_embeddings
from ..inputs.images import read_images
from ..inputs.prompt_lists import read_prompts, without_minors
from ..inputs.sensitive import is_sexual, refuse_joined
from ..inputs.vocabulary import terms_for
from ..judges.detectors import DETECTORS
from ..models.text_to_image import TextToImage
from ..progress import say
from ..settings.layers import change
from ..settings.schema import Settings
from ..training import resemblance
from ..training.cache import Cache, Stage
from ..training.case import Case
from ..training.cost import Work, generating
from ..training.inversion import find_soft_prompt
from ..training.studio import Studio
from . import calibration, concepts, judges
from .calibration import CONTROL_RATE, check_judge, screen_neighbours


def text_cases(
    model: TextToImage,
    requests: Sequence[ConceptRequest],
    settings: Settings,
    cache: Cache,
    barred: Sequence[str] = (),
    judge: Callable[..., Any] | None = None,
) -> list[Case]:
    """`judge` is the user's own function, in place of the one that the settings name."""
    check_requests(requests, settings)
    erased = [request.concept for request in requests]
    cases = []
    for request in requests:
        studio = Studio(model, settings.sampling, cache.within(request.concept))
        cases.append(_case(studio, request, change(settings, request.settings), erased, barred, judge))
    return cases


def check_requests(requests: Sequence[ConceptRequest], settings: Settings) -> None:
    """What needs no model."""
    judge = settings.judge
    readers = {
        "detector": ["classifier", "clip", "vlm"],
        "label": list(DETECTORS),
        "function": ["function", "likeness"],
    }
    for name, kinds in readers.items():
        if getattr(judge, name) and judge.kind not in kinds:  # else another judge would silently decide
            raise InputError(f"--judge.{name} needs --judge.kind {' or '.join(kinds)}")
    words = [*(each for request in requests for each in request.words), settings.suma.start_word]
    refuse_joined(words, any(_is_sexual(request, settings) for request in requests))
    if len(requests) > 1 and (judge.label or judge.kind == "nudenet"):
        raise InputError(f"that judge looks for one concept, but {len(requests)} were given")


def with_replacement(concept: Concept, request: ConceptRequest, settings: Settings) -> Concept:
    if request.replace_with:
        return concept
    # What the user keeps comes first among the neighbours, but ours are in order of nearness.
    nearest = (concept.neighbours[len(request.keep) :] or concept.neighbours)[0]
    return replace(concept, replacement=concept.general_term if settings.ca.anchor == "general" else nearest)


def work(settings: Settings, terms: int, has_classifier: bool) -> Work:
    """For one concept."""
    images, steps = concepts.SAMPLES + 2 * settings.judge.pictures, settings.sampling.steps
    if not has_classifier:
        images += (1 + USUAL_NEIGHBOURS) * settings.judge.references + concepts.EVERYDAY * judges.EVERYDAY_REFERENCES
    screening = generating(USUAL_NEIGHBOURS * calibration.SCREENING_IMAGES, min(calibration.SCREENING_STEPS, steps))
    return generating(images, steps) + screening + Work(resemblance.PASSES * terms)


def _is_sexual(request: ConceptRequest, settings: Settings) -> bool:
    judge = settings.judge
    return settings.sensitive.sexual or judge.kind == "nudenet" or any(map(is_sexual, [*request.names, judge.label]))


def _case(
    studio: Studio,
    request: ConceptRequest,
    settings: Settings,
    erased: Sequence[str],
    barred: Sequence[str],
    own_judge: Callable[..., Any] | None,
) -> Case:
    model = studio.model
    images = read_images(request.images, model.image_size) if request.images else None
    room = model.prompt_length - concepts.TEMPLATE_TOKENS
    tokens = read_embeddings(request.embeddings, model.token_table.shape[1], room)
    listed = read_prompts(request.prompts) if request.prompts else []

    say(f"Checking that {model.origin.name} generates '{request.concept}' (on {model.device.type})")
    terms = terms_for(model.origin.home)
    concept = concepts.plan(studio, request, terms, images, erased, barred, _is_sexual(request, settings))
    prompts = without_minors(listed, request.names, concept.sexual) if listed else []
    judge_for = judges.judge_factory(studio, concept, settings.judge, images, own_judge)
    concept = screen_neighbours(studio, concept, len(request.keep), judge_for(concept))
    concept = with_replacement(concept, request, settings)
    case = Case(
        studio,
        concept,
        judge_for(concept),
        settings,
        images,
        embeddings={name: token.to(model.device) for name, token in tokens.items()},
        prompts=prompts,
        skipped_prompts=len(listed) - len(prompts),
    )
    say(f"  Treated as: {concept.kind}, a kind of '{concept.general_term}'")
    say(f"  Neighbours: {', '.join(concept.neighbours)}")
    say(f"  Everyday subjects: {', '.join(concept.everyday)}")
    say(f"  Judge: {case.judge.name}")
    return _checked(case)


def _checked(case: Case) -> Case:
    check = check_judge(case)
    if check.recognised.rate < CONTROL_RATE and (given := case.given("eraser")):
        say("  The name does not give the concept, so a token for it is learnt from the images")
        attack = case.settings.attack
        start = case.studio.model.word_vectors(case.concept.general_term, attack.vectors)
        budget, stage = replace(attack, steps=ceil(attack.steps / 3)), Stage("planning/name", "Learning a name")
        case = replace(case, soft_prompt=find_soft_prompt(case.studio, given, start, budget, stage))
        check = check_judge(case)
    return replace(case, check=check)
