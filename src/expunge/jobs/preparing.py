"""Before any training: load the model, settle the concept, then build the judge and check it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..checkpoints.checkpoint import Checkpoint
from ..errors import InputError
from ..inputs.concept import Concept, Request
from ..inputs.embeddings import read_embeddings
from ..inputs.pictures import read_pictures
from ..inputs.prompt_lists import read_prompts, without_minors
from ..inputs.prompts import pick_subjects, spread, templates
from ..inputs.sensitive import is_sexual, refuse_joined
from ..inputs.vocabulary import common_terms, listed_terms
from ..judges.classifier import ClassifierJudge
from ..judges.detectors import DETECTORS, Detecting
from ..judges.judge import CHUNK, Judge, hits
from ..judges.likeness import LikenessJudge
from ..metrics.features import Features, own_encoder
from ..models.loading import load_model
from ..progress import say
from ..report.intervals import rate_of
from ..report.record import JudgeCheck
from ..report.verdict import CONTROL_RATE, weigh_judge
from ..runs.folder import WORK
from ..seeds import seed_for
from ..settings.layers import Changes, change
from ..settings.schema import Judging, Settings
from ..training.bank import Bank, Studio
from ..training.case import Case
from ..training.inversion import find_key
from ..training.workspace import Workspace
from .planning import TEMPLATE_TOKENS, plan

SCREENING_PICTURES = 8
SCREENING_HITS = 2
SCREENING_STEPS = 10
EVERYDAY_REFERENCES = 6
UNSTYLED = ""  # a label that no name can be


@dataclass(frozen=True)
class Prepared[C]:
    case: C
    check: JudgeCheck


def prepare(
    checkpoint: Checkpoint,
    requests: Sequence[Request],
    settings: Settings,
    folder: Path,
    seed: int,
    barred: Sequence[str] = (),
    recorded: Mapping[str, Changes] = {},
) -> list[Prepared[Case]]:
    """`barred` names concepts that are erased elsewhere, and so are not to be kept or audited as kept.

    `recorded` has the settings that a ledger gives for some of the concepts.
    """
    judge = settings.judge
    for name, kinds in (
        ("detector", "classifier clip vlm"),
        ("label", " ".join(DETECTORS)),
        ("function", "function likeness"),
    ):
        if getattr(judge, name) and judge.kind not in kinds.split():  # else another judge would silently decide
            raise InputError(f"--judge.{name} needs --judge.kind {kinds.replace(' ', ' or ')}")
    if len(requests) > 1 and (settings.judge.label or settings.judge.kind == "nudenet"):
        raise InputError(f"that judge looks for one concept, but {len(requests)} were given")
    model = load_model(checkpoint, settings.hardware)
    erased = [request.concept for request in requests]
    prepared = []
    for index, request in enumerate(requests):
        workspace = Workspace(folder / WORK / str(index), seed_for(seed, index) if index else seed, model.device)
        studio, own = Studio(model, settings.sampling, workspace), change(settings, recorded.get(request.concept, {}))
        prepared.append(_prepare(checkpoint, studio, request, own, erased, barred))
    return prepared


def check_words(requests: Sequence[Request], settings: Settings) -> bool:
    """Whether a concept is sexual. A request that joins that with minors is refused."""
    judge, names = settings.judge, [name for request in requests for name in request.names]
    sexual = settings.sensitive.sexual or judge.kind == "nudenet" or any(map(is_sexual, [*names, judge.label]))
    refuse_joined([*(words for request in requests for words in request.words), settings.suma.start_word], sexual)
    return sexual


def require_judge(prepared: Prepared[Any], refusal: str) -> None:
    if (finding := weigh_judge(prepared.check)).verdict != "held":
        raise InputError(f"{refusal}. {finding.reason}")


def with_replacement(concept: Concept, request: Request, settings: Settings) -> Concept:
    if request.replace_with:
        return concept
    # What the user keeps comes first among the neighbours, but ours are in order of nearness.
    nearest = (concept.neighbours[len(request.keep) :] or concept.neighbours)[0]
    return replace(concept, replacement=concept.general_term if settings.ca.anchor == "general" else nearest)


def _prepare(
    checkpoint: Checkpoint,
    studio: Studio,
    request: Request,
    settings: Settings,
    erased: Sequence[str],
    barred: Sequence[str],
) -> Prepared[Case]:
    model = studio.model
    pictures = read_pictures(request.images, model.picture_size) if request.images else None
    width, room = model.token_table.shape[1], model.prompt_length - TEMPLATE_TOKENS
    tokens = {name: token.to(model.device) for name, token in read_embeddings(request.embeddings, width, room).items()}
    sexual = check_words([request], settings)
    listed = read_prompts(request.prompts) if request.prompts else []
    say(f"Checking that {checkpoint.name} draws '{request.concept}' (on {model.device.type})")
    concept = plan(studio, request, listed_terms(checkpoint.home) or common_terms(), pictures, erased, barred, sexual)
    prompts = without_minors(listed, request.names, concept.sexual) if listed else []
    judge_for = _classifier(checkpoint, studio, concept, settings.judge, pictures is not None)
    judge_for = judge_for or _likeness(studio, concept, settings.judge, pictures)
    if settings.judge.kind in DETECTORS:
        judge_for = _detecting(judge_for, concept, settings.judge, model.device)
    concept = with_replacement(_screen(studio, concept, request, judge_for(concept)), request, settings)
    case = Case(
        studio,
        concept,
        judge_for(concept),
        settings,
        pictures,
        embeddings=tokens,
        prompts=prompts,
        skipped_prompts=len(listed) - len(prompts),
    )
    say(f"  Treated as: {concept.kind}, a kind of '{concept.general_term}'")
    say(f"  Neighbours: {', '.join(concept.neighbours)}")
    say(f"  Everyday subjects: {', '.join(concept.everyday)}")
    say(f"  Judge: {case.judge.name}")
    check = _check(case)
    if check.recognised.rate < CONTROL_RATE and (given := case.given("eraser")):
        say("  The name does not draw the concept, so a token for it is learnt from the pictures")
        start = model.word_vectors(concept.general_term, settings.attack.vectors)
        budget = replace(settings.attack, steps=-(-settings.attack.steps // 3))
        case = replace(case, key=find_key(model, given, start, budget, studio.workspace, "Learning a name"))
        check = _check(case)
    return Prepared(case, check)


def _classifier(
    checkpoint: Checkpoint, studio: Studio, concept: Concept, settings: Judging, has_pictures: bool
) -> Callable[[Concept], Judge] | None:
    if settings.kind == "likeness" or not (checkpoint.home / "judge").is_dir():
        return None
    judge = ClassifierJudge(checkpoint.home / "judge", studio.model.device)
    unknown = [name for name in (concept.name, *concept.neighbours, *concept.everyday) if name not in judge.labels]
    if unknown and not has_pictures:
        raise InputError(
            f"{checkpoint.name} is not known to draw '{unknown[0]}'; 'expunge inspect' lists what it draws"
        )
    return None if unknown else lambda _: judge


def _detecting(
    others: Callable[[Concept], Judge], concept: Concept, settings: Judging, device: torch.device
) -> Callable[[Concept], Judge]:
    name, detect = DETECTORS[settings.kind](settings, concept, device)
    return lambda final: Detecting(name, final.name, detect, others(final))


def _likeness(
    studio: Studio, concept: Concept, settings: Judging, user_pictures: Tensor | None
) -> Callable[[Concept], Judge]:
    own = settings.function if settings.kind == "likeness" else ""
    features = own_encoder(own) if own else Features(settings.model, studio.model.device)
    names = concept.neighbours if user_pictures is not None else (concept.name, *concept.neighbours)
    count = len(concept.everyday) * EVERYDAY_REFERENCES
    banks = [
        _draw_each(studio, concept, names, settings.references, "Drawing the judge's references"),
        studio.bank(templates("judge", count), spread(concept.everyday, count), "Drawing everyday references"),
    ]
    unstyled = [UNSTYLED] if concept.kind == "style" else []
    if unstyled:
        # Features see the subject more than the style, so the same subjects without any style must compete.
        subjects = pick_subjects("judge", settings.references, concept.everyday)
        plain = studio.bank(templates("judge", len(subjects)), subjects, "Drawing unstyled references")
        banks.append(replace(plain, words=unstyled * len(plain)))
    references = {} if user_pictures is None else {concept.name: features(user_pictures)}
    for bank in banks:
        seen = torch.cat([features(studio.model.decode(part)) for part in bank.latents.split(CHUNK)])
        references |= {name: seen[[word == name for word in bank.words]] for name in dict.fromkeys(bank.words)}
    return lambda final: LikenessJudge(
        own or settings.model, features, references, [(final.name, *final.neighbours, *unstyled), final.everyday]
    )


def _screen(studio: Studio, concept: Concept, request: Request, judge: Judge) -> Concept:
    """Drop our own choices of neighbour that draw the concept: they are other names for it."""
    studio = studio.sketching(SCREENING_STEPS)
    bank = _draw_each(studio, concept, concept.neighbours, SCREENING_PICTURES, "Screening neighbours")
    drawn = hits(judge, studio.model, bank.latents, concept.name)
    mistaken = [word for word, hit in zip(bank.words, drawn, strict=True) if hit]
    ours = concept.neighbours[len(request.keep) :]
    dropped = [name for name in ours if mistaken.count(name) >= SCREENING_HITS]
    if not (neighbours := tuple(name for name in concept.neighbours if name not in dropped)):
        raise InputError(f"the judge cannot tell '{concept.name}' from any neighbour; name some with --keep")
    if dropped:
        say(f"  Not protected, because the judge takes them for the concept: {', '.join(dropped)}")
    return replace(concept, neighbours=neighbours)


def _check(case: Case) -> JudgeCheck:
    studio, concept, count = case.studio, case.concept, case.settings.judge.pictures
    stage = f"Checking the judge on the {'concept' if case.key is None else 'token'}"
    own = studio.bank(concept.templates("judge", count), [concept.name] * count, stage, case.key)
    each = -(-count // len(concept.neighbours))
    others = _draw_each(studio, concept, concept.neighbours, each, "Checking the judge on neighbours")
    return JudgeCheck(case.judge.name, rate_of(case.shows(own.latents)), rate_of(case.shows(others.latents)))


def _draw_each(studio: Studio, concept: Concept, names: Sequence[str], count: int, stage: str) -> Bank:
    """`count` pictures of each name under the same templates, so that only the name differs."""
    return studio.bank(concept.templates("judge", count) * len(names), spread(names, count * len(names)), stage)
