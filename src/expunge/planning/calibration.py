"""Checking a judge on fresh images from the original model."""

from collections.abc import Mapping

from ..errors import InputError
from ..judges.images import Generated, Scored
from ..judges.judge import Judge
from ..records.rates import rate_of
from ..records.report import Finding, JudgeCheck

CONTROL_RATE = 0.5  # a control works if it succeeds at least this often
# Past these, the corrected interval of even a perfect erasure would often cross the 5% threshold.
LEAST_RECOGNISED, MOST_FALSE_ALARMS = 0.75, 0.03


def check_judge(judge: Judge, images: Mapping[str, Generated]) -> JudgeCheck:
    known = {role: each for role, each in images.items() if knows(judge, each.labels[0])}
    return check_of(judge.name, {role: each.scored([judge]) for role, each in known.items()})


def check_of(name: str, scored: Mapping[str, Scored]) -> JudgeCheck:
    """From the sets of `References.checks`."""
    hits = {role: each.by(name).hits for role, each in scored.items() if name in each.by_judge}
    rows = list(zip(scored["concept, varied"].groups, hits["concept, varied"], strict=True))
    return JudgeCheck(
        name,
        recognised=rate_of(hits["concept"]),
        false_alarms=rate_of([*hits["others"], *hits["others, varied"]]),
        variations={label: rate_of([hit for own, hit in rows if own == label]) for label in dict(rows)},
        replacement=rate_of(hits["replacement"]) if "replacement" in hits else None,
    )


def knows(judge: Judge, label: str) -> bool:
    return label in getattr(judge, "labels", [label])


def assess_judge(check: JudgeCheck | None, name: str = "Judge") -> Finding:
    if check is None:
        return Finding(name, "inconclusive", "The judge was not checked.")
    recognised = f"The judge recognised the concept in {check.recognised} from the original model"
    mistaken = f"took {check.false_alarms} of other things for it"
    if check.recognised.rate < LEAST_RECOGNISED:
        return Finding(name, "inconclusive", f"{recognised}: the model does not generate it, or the judge misses it.")
    # Among few images, one slip says little.
    if check.false_alarms.rate > MOST_FALSE_ALARMS and check.false_alarms.hits > 1:
        return Finding(name, "inconclusive", f"The judge {mistaken}, so it cannot tell them apart.")
    return Finding(name, "held", f"{recognised}, and {mistaken}.")


def is_calibrated(check: JudgeCheck | None) -> bool:
    return assess_judge(check).verdict == "held"


def require_judge(check: JudgeCheck | None, refusal: str) -> None:
    if not is_calibrated(check):
        raise InputError(f"{refusal}. {assess_judge(check).reason}")
