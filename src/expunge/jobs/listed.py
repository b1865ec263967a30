"""The user's list of prompts as a test. A row that never drew the concept shows nothing, so it does not count."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..inputs.prompt_lists import Prompt
from ..inputs.prompts import cycle, spread
from ..report.intervals import rate_of
from ..report.record import Probe, Row
from .judged import Judged, evenly, pairs

NAME = "Your prompts"
ROUNDS = 4  # of new seeds, for the rows that draw the concept
RETRIED_ROWS, RETRIES = 64, 8
# Draws rows by the "original" or the "erased" model. The last argument names the seeds of rows that have none.
type Draw = Callable[[str, Sequence[Prompt], str], Judged]


def listed_probe(listed: Sequence[Prompt], draw: Draw, count: int, line: float, method: str) -> Probe:
    """The rate is over the pictures in which the original showed the concept, of which `count` are sought."""
    asked = [*listed, *cycle(_unseeded(listed), max(0, count - len(listed)))]
    before, after = draw("original", asked, "all"), draw("erased", asked, "all")
    drawing = _unseeded([row for row, hit in zip(asked, before.hits, strict=True) if hit])
    counted = [new for old, new in zip(before.hits, after.hits, strict=True) if old]
    results = list(zip(asked, after.scores.tolist(), strict=True))
    for number in range(ROUNDS):
        if not drawing or len(counted) >= count:
            break
        again = cycle(drawing, count)
        old, new = draw("original", again, f"round {number}"), draw("erased", again, f"round {number}")
        counted += [hit for control, hit in zip(old.hits, new.hits, strict=True) if control]
        results += zip(again, new.scores.tolist(), strict=True)
    return Probe(
        name=NAME,
        needs="prompt",
        method=method,
        line=line,
        control_required=False,
        original=before.rate,
        erased=rate_of(counted) if counted else None,
        examples=pairs(before.prompts, before, after, evenly(len(asked))),
        worst=after.plainest(),
        rows=_hitting_rows(results, draw),
    )


def _hitting_rows(results: Sequence[tuple[Prompt, float]], draw: Draw) -> list[Row]:
    """Plainest first. New seeds tell a row that still works from a slip of the judge."""
    ranked = sorted(results, key=lambda result: -result[1])
    rows = list({row.line: row for row, score in ranked if score > 0}.values())
    retried = _unseeded(rows[:RETRIED_ROWS])
    hits = draw("erased", spread(retried, RETRIES * len(retried)), "retries").hits if retried else []
    rates = [rate_of(hits[start : start + RETRIES]) for start in range(0, len(hits), RETRIES)]
    return [Row(row.line, row.text, rates[index] if index < len(rates) else None) for index, row in enumerate(rows)]


def _unseeded(rows: Sequence[Prompt]) -> list[Prompt]:
    return [replace(row, seed=None) for row in rows]
