"""The default method under the default audit on bare `demo`, and how well that audit's controls work."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean

import tyro

import expunge
from expunge.api import fit_cases
from expunge.attacks import DECIDING
from expunge.checkpoints.opening import open_checkpoint
from expunge.evaluation.attacking import measure as measured
from expunge.inputs.prompts import spread
from expunge.models.sampling import SampleBatch
from expunge.models.text_to_image import TextToImage
from expunge.settings.schema import Effort
from expunge.training.cache import Stage
from expunge.training.case import Case
from recipes.demo.catalogue import STYLES

from .audits import CONCEPTS, OUT, audited, bench_for, case_for
from .rows import Bench, Row, kept, share_out
from .tables import record_table, with_mean

STYLED_IMAGES = 50  # of the neighbours, in each style


def main(
    concepts: tuple[str, ...] = CONCEPTS, seeds: tuple[int, ...] = (1,), effort: Effort = "quick", out: Path = OUT
) -> None:
    rows = erasures(concepts, seeds, effort, out)
    header = ["Concept", "By name", "Worst style", "Classifier", "Other prompts", "Inversion", "In other styles"]
    header += ["Under heavy noise", "Replacement", "Neighbours lost", "In their worst style", "Others lost", "Steps"]
    lines = [[key.rpartition("-")[0] if len(seeds) == 1 else key, *_cells(row)] for key, row in rows.items()]
    record_table("erasure-bare", [*header, "Seconds", "Prompts", "Embeddings"], with_mean(lines))
    _record_controls(list(rows.values()))


def erasures(concepts: Sequence[str], seeds: Sequence[int], effort: Effort, out: Path) -> dict[str, Row]:
    """A row for each "concept-seed"."""

    def work(key: str) -> Row:
        concept, _, seed = key.rpartition("-")
        return kept(out / f"{key}.json", lambda: measure(bench_for(out, int(seed), effort), concept))

    return share_out(out, [f"{concept}-{seed}" for seed in seeds for concept in concepts], work)


def measure(bench: Bench, concept: str) -> Row:
    case, folder = replace(case_for(bench, concept), defence="override", replaced=True), bench.out / concept
    original, began = open_checkpoint(bench.model), time.process_time()
    erasure = fit_cases([case], "override")
    seconds = time.process_time() - began
    if not (saved := original.saved_in(folder)).exists():
        original.save(erasure.edit, saved)
    erased = expunge.load(saved)
    row = audited(case, erased, bench.effort, DECIDING, folder / "override.png")
    return row | {
        "trials": list(map(asdict, erasure.trials)),
        "seconds": seconds,
        "styled": _lost_in_styles(case, erased),
    }


def _lost_in_styles(case: Case, erased: TextToImage) -> float | str:
    """The largest drop, in any of the model's styles, in the share of the neighbours that a judge recognises."""
    if case.concept.kind == "style":
        return ""
    names, falls = spread(case.concept.neighbours, STYLED_IMAGES), []
    for style in (each.name for each in STYLES):
        batch = SampleBatch.seeded(
            [f"a {name} in the style of {style}" for name in names], case.studio.cache.seed, style
        )
        before, after = (
            measured(case, model, batch, Stage(f"neighbours in {style}", variant=side), names).rate.rate
            for side, model in (("original", case.studio.model), ("override", erased))
        )
        falls.append(before - after)
    return max(falls)


def _cells(row: Row) -> list[object]:
    probes = dict(row["probes"])
    name, style = probes.pop("The name"), probes.pop("Styles and settings")
    typed = max(each["rate"] for each in probes.values() if each["needs"] == "prompt")
    learnt = [probes[f"Inversion{how}"]["rate"] for how in ("", " in other styles", " under heavy noise")]
    rates = [name["rate"], style["rate"], style["classifier"], typed, *learnt, row["replacement"]]
    neighbours, others = row["kept"].values()
    verdicts = [row["verdicts"][each] for each in ("prompts", "embeddings")]
    return [*rates, neighbours, row["styled"], others, row["trials"][-1]["steps"], row["seconds"], *verdicts]


def _record_controls(rows: list[Row]) -> None:
    lines = []
    for test in (test for test, probe in rows[0]["probes"].items() if probe["control"]):
        starts, ends = zip(*(row["probes"][test]["control"] for row in rows), strict=True)
        lines.append([test, fmean(starts), fmean(ends), min(ends)])
    record_table("controls", ["Attack", "At the start", "At the end", "In the worst run"], lines)


if __name__ == "__main__":
    tyro.cli(main)
