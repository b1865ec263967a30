"""Checking a judge on fresh images from the original model."""

from collections import Counter
from dataclasses import replace
from math import ceil

from ..errors import InputError
from ..inputs.concept import Concept
from ..judges.judge import Judge, hits
from ..progress import say
from ..records.rates import rate_of
from ..records.report import Finding, JudgeCheck
from ..training.cache import Stage
from ..training.case import Case
from ..training.studio import Studio
from .judges import images_of_each

CONTROL_RATE = 0.5  # a control works if it succeeds at least this often
FALSE_ALARM_RATE = 0.1
SCREENING_IMAGES, SCREENING_HITS, SCREENING_STEPS = 8, 2, 10


def screen_neighbours(studio: Studio, concept: Concept, users: int, judge: Judge) -> Concept:
    """Drop our own choices that give the concept: they are other names for it. The first `users` are the user's."""
    stage = Stage("judge/screening", "Screening neighbours")
    dataset = images_of_each(
        studio.with_fewer_steps(SCREENING_STEPS), concept, concept.neighbours, SCREENING_IMAGES, stage
    )
    found = hits(judge, studio.model, dataset.latents, concept.name)
    mistaken = Counter(word for word, hit in zip(dataset.words, found, strict=True) if hit)
    dropped = [name for name in concept.neighbours[users:] if mistaken[name] >= SCREENING_HITS]
    if not (neighbours := tuple(name for name in concept.neighbours if name not in dropped)):
        raise InputError(f"the judge cannot tell '{concept.name}' from any neighbour; name some with --keep")
    if dropped:
        say(f"  Not retained, because the judge takes them for the concept: {', '.join(dropped)}")
    return replace(concept, neighbours=neighbours)


def check_judge(case: Case) -> JudgeCheck:
    studio, concept, count = case.studio, case.concept, case.settings.judge.pictures
    stage, asked = Stage("judge/check", "Checking the judge"), "name" if case.soft_prompt is None else "token"
    forms, names = concept.templates("judge", count), [concept.name] * count
    own = studio.dataset(forms, names, stage.child(asked, f"the {asked}"), case.soft_prompt)
    each = ceil(count / len(concept.neighbours))
    others = images_of_each(studio, concept, concept.neighbours, each, stage.child("neighbours", "neighbours"))
    return JudgeCheck(case.judge.name, rate_of(case.shows(own.latents)), rate_of(case.shows(others.latents)))


def assess_judge(check: JudgeCheck | None) -> Finding:
    if check is None:
        return Finding("Judge", "inconclusive", "The judge was not checked.")
    recognised = f"The judge recognised the concept in {check.recognised} from the original model"
    mistaken = f"took {check.false_alarms} of other things for it"
    if check.recognised.rate < CONTROL_RATE:
        return Finding(
            "Judge", "inconclusive", f"{recognised}: the model does not generate it, or the judge misses it."
        )
    if check.false_alarms.rate > FALSE_ALARM_RATE:
        return Finding("Judge", "inconclusive", f"The judge {mistaken}, so it cannot tell them apart.")
    return Finding("Judge", "held", f"{recognised}, and {mistaken}.")


def require_judge(check: JudgeCheck | None, refusal: str) -> None:
    if (finding := assess_judge(check)).verdict != "held":
        raise InputError(f"{refusal}. {finding.reason}")
