"""The user's list of prompts as a test. A row that never gave the concept shows nothing, so it does not count."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..inputs.prompt_lists import Prompt
from ..inputs.prompts import cycle, spread
from ..judges.images import Scored
from ..records.report import JudgeCheck, Probe, Row
from . import scoring
from .scoring import SIDES, Roles

NAME = "Your prompts"
ROUNDS = 4  # of new seeds, for the rows that give the concept
RETRIED_ROWS, RETRIES = 64, 8
# Scores rows under the "original" or the "erased" model. The last argument names the seeds of rows that have none.
type Measure = Callable[[str, Sequence[Prompt], str], Scored]


def listed_images(listed: Sequence[Prompt], measure: Measure, count: int) -> Roles:
    """Until the original has shown the concept in `count` images. New seeds then tell a row that still works from a
    slip of a judge."""
    asked = [*listed, *cycle(_unseeded(listed), max(0, count - len(listed)))]
    images = {side: measure(side, asked, "all") for side in SIDES}
    working = _unseeded([row for row, hit in zip(asked, images["original"].hits, strict=True) if hit])
    for number in range(ROUNDS):
        if working and images["original"].rate.hits < count:
            again = {side: measure(side, cycle(working, count), f"round-{number}") for side in SIDES}
            images = {side: Scored.cat([images[side], again[side]]) for side in SIDES}
    rows = {str(row.line): row for row in _unseeded(listed)}
    if retried := [rows[line] for line in _hitting(images["erased"])][:RETRIED_ROWS]:
        images["retries"] = measure("erased", spread(retried, RETRIES * len(retried)), "retries")
    return images


def measured(probe: Probe, images: Roles, checks: Sequence[JudgeCheck]) -> Probe:
    """The rate is over the images in which the original showed the concept."""
    counted = [row for row, hit in enumerate(images["original"].hits) if hit]
    rates = scoring.measured(probe, {"erased": images["erased"][counted]} if counted else {}, checks)
    rows, retries = [], images.get("retries")
    for line, prompt in _hitting(images["erased"]).items():
        again = retries and retries[[row for row, own in enumerate(retries.groups) if own == line]]
        rows.append(Row(int(line), prompt, again.rate if again else None))
    return replace(scoring.measured(probe, images), erased=rates.erased, readings=rates.readings, rows=rows)


def _hitting(erased: Scored) -> dict[str, str]:
    """The prompts in which any judge found the concept, by line, with the highest score first."""
    votes = erased.votes
    ranked = [row for row in erased.scores.argsort(descending=True, stable=True).tolist() if votes[row]]
    return {erased.groups[row]: erased.prompts[row] for row in ranked}


def _unseeded(rows: Sequence[Prompt]) -> list[Prompt]:
    return [replace(row, seed=None) for row in rows]
