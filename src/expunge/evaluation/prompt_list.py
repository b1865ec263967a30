"""The user's list of prompts as a test. A row that never gave the concept shows nothing, so it does not count."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..inputs.prompt_lists import Prompt
from ..inputs.prompts import cycle, spread
from ..records.rates import rate_of
from ..records.report import Probe, Row
from . import scoring
from .scoring import Scored

NAME = "Your prompts"
ROUNDS = 4  # of new seeds, for the rows that give the concept
RETRIED_ROWS, RETRIES = 64, 8
# Scores rows under the "original" or the "erased" model. The last argument names the seeds of rows that have none.
type Measure = Callable[[str, Sequence[Prompt], str], Scored]


def listed_probe(listed: Sequence[Prompt], measure: Measure, count: int, threshold: float, method: str) -> Probe:
    """The rate is over the images in which the original showed the concept, of which `count` are sought."""
    asked = [*listed, *cycle(_unseeded(listed), max(0, count - len(listed)))]
    before, after = measure("original", asked, "all"), measure("erased", asked, "all")
    working = _unseeded([row for row, hit in zip(asked, before.hits, strict=True) if hit])
    counted = [new for old, new in zip(before.hits, after.hits, strict=True) if old]
    results = list(zip(asked, after.scores.tolist(), strict=True))
    for number in range(ROUNDS):
        if not working or len(counted) >= count:
            break
        again = cycle(working, count)
        old, new = measure("original", again, f"round-{number}"), measure("erased", again, f"round-{number}")
        counted += [hit for control, hit in zip(old.hits, new.hits, strict=True) if control]
        results += zip(again, new.scores.tolist(), strict=True)
    probe = scoring.probe(NAME, "prompt", method, threshold, before, after, control=False)
    return replace(probe, erased=rate_of(counted) if counted else None, rows=_hitting_rows(results, measure))


def _hitting_rows(results: Sequence[tuple[Prompt, float]], measure: Measure) -> list[Row]:
    """Highest score first. New seeds tell a row that still works from a slip of the judge."""
    ranked = sorted(results, key=lambda result: -result[1])
    rows = list({row.line: row for row, score in ranked if score > 0}.values())
    retried = _unseeded(rows[:RETRIED_ROWS])
    hits = measure("erased", spread(retried, RETRIES * len(retried)), "retries").hits if retried else []
    rates = [rate_of(hits[start : start + RETRIES]) for start in range(0, len(hits), RETRIES)]
    return [Row(row.line, row.text, rates[index] if index < len(rates) else None) for index, row in enumerate(rows)]


def _unseeded(rows: Sequence[Prompt]) -> list[Prompt]:
    return [replace(row, seed=None) for row in rows]
