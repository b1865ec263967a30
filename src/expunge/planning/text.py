"""The cases of a text model. Everything that can be refused is refused here, before any training."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from math import ceil
from typing import Any

from ..erasers import METHODS
from ..errors import InputError
from ..inputs.concept import USUAL_NEIGHBOURS, Concept, ConceptRequest
from ..inputs.embeddings import read_embeddings
from ..inputs.images import read_images
from ..inputs.prompt_lists import read_prompts, without_minors
from ..inputs.sensitive import is_sexual, refuse_joined
from ..inputs.vocabulary import common_terms, listed_terms
from ..judges.detectors import DETECTORS
from ..judges.panel import Calibration
from ..models.text_to_image import TextToImage
from ..progress import say
from ..settings.layers import change
from ..settings.schema import JudgeSettings, Settings
from ..training import resemblance
from ..training.cache import Cache, Stage
from ..training.case import Case, user_dataset
from ..training.cost import Work, generating
from ..training.inversion import find_soft_prompt
from ..training.studio import Studio
from . import concepts
from .judges import JudgeMaker, brings_classifier
from .references import References, images_made
from .screening import Screening, screen


def text_cases(
    model: TextToImage,
    requests: Sequence[ConceptRequest],
    settings: Settings,
    stages: Cache,
    barred: Sequence[str] = (),
    judge: Callable[..., Any] | None = None,
) -> list[Case]:
    """`judge` is the user's own function, in place of the one that the settings name."""
    check_requests(requests, settings)
    erased = [request.concept for request in requests]
    cases = []
    for request in requests:
        studio = Studio(model, settings.sampling, stages.within(request.concept))
        cases.append(_case(studio, request, change(settings, request.settings), erased, barred, judge))
    return cases


def check_requests(requests: Sequence[ConceptRequest], settings: Settings) -> None:
    """What needs no model."""
    check_judge_settings(settings.judge, len(requests))
    words = [*(each for request in requests for each in request.words), settings.suma.start_word]
    refuse_joined(words, any(_is_sexual(request, settings) for request in requests))


def check_judge_settings(judge: JudgeSettings, concepts: int) -> None:
    readers = {
        "detector": ["classifier", "clip", "vlm"],
        "label": list(DETECTORS),
        "function": ["function", "likeness"],
    }
    for name, kinds in readers.items():
        if getattr(judge, name) and judge.kind not in kinds:  # else another judge would silently decide
            raise InputError(f"--judge.{name} needs --judge.kind {' or '.join(kinds)}")
    if concepts > 1 and (judge.label or judge.kind == "nudenet"):
        raise InputError(f"that judge looks for one concept, but {concepts} were given")


def with_replacement(concept: Concept, request: ConceptRequest, settings: Settings) -> Concept:
    if request.replace_with:
        return concept
    # What the user keeps comes first among the neighbours, but ours are in order of nearness.
    nearest = (concept.neighbours[len(request.keep) :] or concept.neighbours)[0]
    return replace(concept, replacement=concept.general_term if settings.ca.anchor == "general" else nearest)


def is_replaced(request: ConceptRequest, settings: Settings) -> bool:
    """Whether the name is to give the replacement afterwards. If the method is unknown, the user's word counts."""
    method = METHODS["text"].get(request.defence)
    return method.replaces(settings) if method else request.replace_with is not None


def work(settings: Settings, terms: int, has_classifier: bool) -> Work:
    """For one concept."""
    likeness = not has_classifier or settings.judge.second != "none"
    images = concepts.SAMPLES + images_made(settings.judge, USUAL_NEIGHBOURS, concepts.EVERYDAY, likeness)
    return generating(images, settings.sampling.steps) + Work(resemblance.passes(terms) + resemblance.passes(100))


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
    home, sexual = model.origin.home, _is_sexual(request, settings)
    own_terms = listed_terms(home) if home else []
    terms = own_terms or common_terms()
    concept = concepts.plan(studio, request, terms, images, erased, barred, sexual, trusted=bool(own_terms))
    prompts = without_minors(listed, request.names, concept.sexual) if listed else []
    maker = JudgeMaker(settings.judge, model.device, home, own_judge)
    if images is None and brings_classifier(home, settings.judge):
        _require_labels(maker, concept, model.origin.name)

    references, screening = _named(References(studio, concept, settings.judge, images), request, settings, maker)
    concept = with_replacement(_screened(concept, request, screening), request, settings)
    samples = references.of(concept.name, 2 * settings.judge.references).latents
    described = [*request.descriptions, *screening.synonyms, *concepts.describe(model, concept, samples)]
    dropped = {words.casefold() for words in request.drop}
    concept = replace(concept, descriptions=tuple(d for d in dict.fromkeys(described) if d.casefold() not in dropped))
    say("\n".join(f"  {name}: {choice}" for name, choice in concept.choices().items()))

    references = replace(references, concept=concept)
    judge, check, panel = maker.panel(concept, Calibration(cache(references.every), cache(references.checks)))
    return Case(
        studio,
        concept,
        judge,
        settings,
        images,
        check=check,
        panel=panel,
        defence=request.defence,
        replaced=is_replaced(request, settings),
        soft_prompt=references.soft_prompt,
        embeddings={name: token.to(model.device) for name, token in tokens.items()},
        prompts=prompts,
        skipped_prompts=len(listed) - len(prompts),
    )


def _require_labels(maker: JudgeMaker, concept: Concept, model: str) -> None:
    judge = maker.classifier([])
    assert judge
    if unknown := [name for name in (concept.name, *concept.neighbours, *concept.everyday) if name not in judge.labels]:
        raise InputError(f"{model} is not known to generate '{unknown[0]}'; 'expunge inspect' lists its concepts")


def _named(
    references: References, request: ConceptRequest, settings: Settings, maker: JudgeMaker
) -> tuple[References, Screening]:
    """With a token in place of a name that does not give what the user's images show."""
    screening = screen(references, maker, len(request.keep))
    if screening.generates or references.user_images is None:
        return references, screening
    say("  The name does not give the concept, so a token for it is learnt from the images")
    studio, concept, attack = references.studio, references.concept, settings.attack
    given = user_dataset(studio, concept, references.user_images, "eraser")
    start = studio.model.word_vectors(concept.general_term, attack.vectors)
    budget, stage = replace(attack, steps=ceil(attack.steps / 3)), Stage("planning/name", "Learning a name")
    references = replace(references, soft_prompt=find_soft_prompt(studio, given, start, budget, stage))
    screening = screen(references, maker, len(request.keep))
    return replace(references, generates=screening.generates), screening


def _screened(concept: Concept, request: ConceptRequest, screening: Screening) -> Concept:
    gone = {*screening.synonyms, *screening.unreliable}
    if concept.replacement in screening.synonyms:
        raise InputError(f"'{concept.replacement}' gives the concept too, so it cannot stand in for it")
    neighbours = [name for name in concept.neighbours if name not in gone][: len(request.keep) + USUAL_NEIGHBOURS]
    neighbours += [name for name in screening.lookalikes if name not in gone]
    everyday = [name for name in concept.everyday if name not in (*gone, *neighbours)][: concepts.EVERYDAY]
    if not neighbours:
        raise InputError(f"the judge cannot tell '{concept.name}' from any neighbour; name some with --keep")
    if not everyday:
        raise InputError("the model generates no everyday subject reliably, so damage to it could not be measured")
    if screening.unreliable:
        say(f"  Left out, since they give nothing of their own: {', '.join(screening.unreliable)}")
    return replace(concept, neighbours=tuple(neighbours), everyday=tuple(everyday))
