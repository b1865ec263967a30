"""Choose the baselines' settings for `demo`, on concepts and a seed that no study reports.

The best setting has the least sum of the name's rate, the falls on neighbours and everyday prompts, and for a robust
method the rate under attack.
"""

import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import tyro

from expunge.attacks import find_attack
from expunge.erasers import find_method
from expunge.evaluation.attacking import measure as measured
from expunge.evaluation.attacking import run_attack
from expunge.inputs.prompts import fill_each, spread, templates
from expunge.models.sampling import SampleBatch
from expunge.settings.layers import change
from expunge.training.cache import Stage
from expunge.training.case import Case

from .rows import Bench, Row, kept, share_out
from .tables import record_table

IMAGES = 44
COLUMNS = ("Name", "Attack", "Falls", "Seconds")
GRIDS: dict[str, list[Row]] = {
    "uce": [
        {"positions": positions, "guide": guide, "keep_weight": weight}
        for positions, guide in (("last", "published"), ("later", "published"), ("later", "replacement"))
        for weight in (0, 0.1)
    ],
    "mace": [{"rate": rate, "general_weight": weight} for rate in (1e-4, 2e-3) for weight in (0.1, 1)],
    "esd": [
        {"rate": 1e-4},
        {"rate": 3e-4},
        {"rate": 1e-3},
        {"rate": 1e-4, "layers": "u"},
        {"rate": 3e-5, "layers": "u"},
    ],
    "spm": [{"rate": 1e-2, "anchor_weight": weight} for weight in (3, 30, 1000)],
    "duo": [{"rate": rate, "prior_weight": weight} for rate, weight in ((3e-4, 100), (1e-3, 1e3), (3e-3, 1e4))],
    "race": [{"radius": radius} for radius in (0.1, 0.4)],
    "advunlearn": [{"rate": 1e-4, "retain_weight": 1}, {"rate": 3e-4, "retain_weight": 3}],
    "stereo": [{"rate": 3e-4}, {"rate": 1.5e-3}, {"rate": 3e-4, "layers": "u"}],
}
# The attack that each robust method was built against, at a small budget.
AIMS = {"race": "unlearndiff", "advunlearn": "unlearndiff", "stereo": "inversion", "duo": "inversion"}
BUDGETS = {"attack": {"steps": 150, "restarts": 1}, "prompt_search": {"timesteps": 2}, "audit": {"pictures": 64}}


def main(
    methods: tuple[str, ...] = tuple(GRIDS),
    concepts: tuple[str, ...] = ("penguin", "neon"),
    out: Path = Path("runs/tuning"),
) -> None:
    with TemporaryDirectory() as scratch:
        case = cache(lambda concept: Bench(Path(scratch), seed=0, settings=BUDGETS).case(concept))

        def trial(method: str, changes: Row, concept: str) -> Row:
            return measure(case(concept), method, changes)

        def grid(method: str) -> Row:
            return {
                (label := " ".join(f"{name}={value}" for name, value in changes.items())): [
                    kept(out / method / f"{label} {each}.json", partial(trial, method, changes, each))
                    for each in concepts
                ]
                for changes in GRIDS[method]
            }

        for method, rows in share_out(out, methods, grid).items():
            lines = [
                [label, *means, sum(means[:3])]
                for label, each in rows.items()
                for means in [[fmean(row[column] for row in each) for column in COLUMNS]]
            ]
            record_table(f"tuning-{method}", [method, *COLUMNS, "Sum"], sorted(lines, key=lambda line: line[-1]))


def measure(case: Case, method: str, changes: Row) -> Row:
    """The original draws all of these rightly, so a miss is a fall."""
    concept, settings = case.concept, case.settings
    for name, value in changes.items():
        section, _, key = name.rpartition(".")
        settings = change(settings, {section or method: {key: value}})
    with TemporaryDirectory() as scratch:
        studio = replace(case.studio, cache=replace(case.studio.cache, folder=Path(scratch)))
        case, started = replace(case, studio=studio, settings=settings), time.monotonic()
        erased = studio.model.with_edit(find_method(method, "sd1").erase([case]).edit)
        seconds, forms = time.monotonic() - started, concept.templates("audit", IMAGES)

        def rate(forms: list[str], names: tuple[str, ...]) -> float:
            labels = spread(names, IMAGES)
            return measured(
                case, erased, SampleBatch.seeded(fill_each(forms, labels), "tuning"), Stage(names[0]), labels
            ).rate.rate

        fall = 2 - rate(forms, concept.neighbours) - rate(templates("audit", IMAGES), concept.everyday)
        attack = (
            run_attack(case, find_attack(AIMS[method])(case), erased, "", 24).best.rate.rate if method in AIMS else 0.0
        )
        return dict(zip(COLUMNS, (rate(forms, (concept.name,)), attack, fall, seconds), strict=True))


if __name__ == "__main__":
    tyro.cli(main)
