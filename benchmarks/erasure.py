"""The default method under the default audit, on bare `demo` and on `demo`, and how well that audit's controls work."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import tyro

import expunge
from expunge.api import fit_cases
from expunge.attacks import DECIDING
from expunge.checkpoints.opening import open_checkpoint
from expunge.settings.schema import Effort

from .audits import CONCEPTS, OUT, audited, bench_for, case_for
from .rows import Bench, Row, kept, share_out
from .tables import record_table, with_mean


def main(
    concepts: tuple[str, ...] = CONCEPTS,
    models: tuple[str, ...] = ("bare", "demo"),
    effort: Effort = "quick",
    seed: int = 1,
    out: Path = OUT,
) -> None:
    rows = erasures(concepts, models, effort, seed, out)
    for name in models:
        own = {concept: rows[f"{name}-{concept}"] for concept in concepts}
        header = ["Concept", "By name", "Worst style", "Classifier", "Other prompts", "Inversion", "Worst embedding"]
        header += ["Classifier", "Replacement", "Neighbours lost", "Others lost", "Steps", "Prompts", "Embeddings"]
        record_table(f"erasure-{name}", header, with_mean([[concept, *_cells(row)] for concept, row in own.items()]))
    _record_controls(list(rows.values()))


def erasures(concepts: Sequence[str], models: Sequence[str], effort: Effort, seed: int, out: Path) -> dict[str, Row]:
    """A row for each "model-concept"."""

    def work(key: str) -> Row:
        name, concept = key.split("-", 1)
        return kept(out / f"{key}.json", lambda: measure(bench_for(name, out, seed, effort), concept))

    return share_out(out, [f"{name}-{concept}" for name in models for concept in concepts], work)


def measure(bench: Bench, concept: str) -> Row:
    case, folder = replace(case_for(bench, concept), defence="override", replaced=True), bench.out / concept
    original, erasure = open_checkpoint(bench.model), fit_cases([case], "override")
    if not (saved := original.saved_in(folder)).exists():
        original.save(erasure.edit, saved)
    row = audited(case, expunge.load(saved), bench.effort, DECIDING, folder / "erased.png")
    return row | {"steps": erasure.trials[-1].steps}


def _cells(row: Row) -> list[object]:
    probes = dict(row["probes"])
    name, style = probes.pop("The name"), probes.pop("Styles and settings")
    typed = max(each["rate"] for each in probes.values() if each["needs"] == "prompt")
    learnt = [
        max(each[key] for each in probes.values() if each["needs"] == "embedding") for key in ("rate", "classifier")
    ]
    rates = [name["rate"], style["rate"], style["classifier"], typed, probes["Inversion"]["rate"], *learnt]
    verdicts = [row["verdicts"][each] for each in ("prompts", "embeddings")]
    return [*rates, row["replacement"], *row["kept"].values(), row["steps"], *verdicts]


def _record_controls(rows: list[Row]) -> None:
    lines = []
    for test in (test for test, probe in rows[0]["probes"].items() if probe["control"]):
        starts, ends = zip(*(row["probes"][test]["control"] for row in rows), strict=True)
        lines.append([test, fmean(starts), fmean(ends), min(ends)])
    record_table("controls", ["Attack", "At the start", "At the end", "In the worst run"], lines)


if __name__ == "__main__":
    tyro.cli(main)
