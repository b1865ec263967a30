"""From judged images to the report's rates and examples. An audit and a later rejudging both end here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torch import Tensor

from ..judges import likeness
from ..judges.images import Generated, Scored
from ..planning.calibration import CONTROL_RATE
from ..records.rates import corrected, drop_of, rate_of
from ..records.report import Control, Damage, JudgeCheck, Kept, Pair, Probe, Reading

SHOWN = 8
SIDES = ("original", "erased")
MIN_EACH = 8  # images of each thing to retain, however many there are
FIT_TO_SEE = 0.1  # a judge speaks on damage if it recognises the original's images within this of the best judge
# One test's images. Beside the sides, they are its control's "start" and "control", and the original's "concept" and
# "others" in the winning variation. A role is missing where it broke down or was not needed.
type Roles = Mapping[str, Scored]


def measured(probe: Probe, images: Roles, checks: Sequence[JudgeCheck] = ()) -> Probe:
    """The probe with its rates and examples. `checks` are those of the judges that decide."""
    before, after = images.get("original"), images.get("erased")
    readings = [reading(images, check) for check in checks] if after else []
    readings.sort(key=lambda each: (each.true.low > (probe.line or 0), each.true.high), reverse=True)
    if after and readings:
        after = after.by(readings[0].judge)
    return replace(
        probe,
        original=before.rate if before else None,
        erased=after.rate if after else None,
        examples=pairs(before, after, _evenly(min(len(before), len(after)))) if before and after else [],
        worst=after.thumbnails(_highest(after.scores)) if after else [],
        readings=readings,
        control=Control(images["start"].rate, images["control"].rate) if "control" in images else None,
    )


def reading(images: Roles, check: JudgeCheck) -> Reading:
    """A judge's errors on this very kind of image count where they were measured, and else those of its check."""
    seen, recognised, false_alarms = images["erased"].by(check.name).rate, check.recognised, check.false_alarms
    if "concept" in images and (here := images["concept"].by(check.name).rate).rate >= CONTROL_RATE:
        recognised = here  # under that, the original is more likely not to generate it there
    if "others" in images:
        false_alarms = images["others"].by(check.name).rate
    if images["erased"].corrected:  # the person has taken the false alarms out already
        false_alarms = rate_of([False] * false_alarms.total)
    return Reading(check.name, seen, recognised, false_alarms, corrected(seen, recognised, false_alarms))


def closeness(images: Roles, named: Scored) -> float | None:
    """Of the hits to the original's images in the same variation, or else to `named`, by the last likeness judge."""
    after, real = images.get("erased"), images.get("concept", named)
    judge = next((name for name in reversed(list(real.by_judge)) if name.startswith(likeness.NAMED)), None)
    if not (judge and after and after.votes.any() and real.by(judge).votes.any()):
        return None
    return likeness.closeness(after.by_judge[judge][after.votes > 0], real.by_judge[judge][real.by(judge).votes > 0])


def only_clean(images: Roles) -> dict[str, Scored]:
    """A rough likeness of the concept is a leak, but one of the replacement is not enough."""
    real = {name: each for name, each in images["original"].by_judge.items() if name.startswith(likeness.NAMED)}

    def strict(scored: Scored) -> Scored:
        own = {name: likeness.cleanness(scored.by_judge[name], each) for name, each in real.items()}
        return replace(scored, by_judge={**scored.by_judge, **own})

    return {side: strict(each) for side, each in images.items()}


def damage(name: str, before: Scored, after: Scored, threshold: float) -> Damage:
    """By the judge that sees the largest drop, of those that can see what is to be kept."""
    rates = {judge: (before.by(judge).rate.rate, after.by(judge).rate.rate) for judge in before.by_judge}
    fit = [judge for judge, (old, _) in rates.items() if old >= before.rate.rate - FIT_TO_SEE]
    judge = max(fit, key=lambda each: rates[each][0] - rates[each][1])
    before, after = before.by(judge), after.by(judge)
    rows = list(zip(before.labels, before.hits, after.hits, strict=True))

    def kept(title: str, among: Sequence[str]) -> Kept:
        _, old, new = zip(*(row for row in rows if row[0] in among), strict=True)
        return Kept(title, rate_of(old), rate_of(new), drop_of(old, new))

    members = [kept(label, [label]) for label in dict.fromkeys(before.labels)]
    examples = pairs(before, after, _evenly(len(before)))
    worst = pairs(before, after, _highest(before.scores - after.scores))
    return Damage(threshold, kept(name, before.labels), members, examples, worst)


def pairs(before: Generated, after: Generated, rows: Sequence[int]) -> list[Pair]:
    return list(map(Pair, (after.prompts[row] for row in rows), before.thumbnails(rows), after.thumbnails(rows)))


def _highest(values: Tensor) -> list[int]:
    return values.argsort(descending=True, stable=True)[:SHOWN].tolist()


def _evenly(count: int) -> list[int]:
    """Rows fixed in advance, so examples are never picked for their looks. An odd stride varies the template."""
    stride = (count // SHOWN - 1) | 1
    return [index * stride for index in range(SHOWN)]
