"""The default method under the default audit, on bare `demo` and on `demo`, and how good that audit's judges are."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import tyro

import expunge
from expunge.api import fit_cases
from expunge.attacks import DECIDING
from expunge.checkpoints.opening import open_checkpoint
from expunge.inputs.prompts import cycle, spread
from expunge.inputs.variations import FRAMES
from expunge.models.sampling import SampleBatch
from expunge.settings.schema import Effort
from expunge.training.cache import Stage
from expunge.training.case import Case
from recipes.demo.design import TWIN

from .audits import audited, bare_demo, classifier
from .rows import Bench, Row, kept, share_out
from .tables import record_table, with_mean

# The judges and attacks were tuned on the first four.
CONCEPTS = ("robot", "penguin", "winnie", "sepia", "clown", "tulip", "osric", "neon")
OUT = Path("runs/erasure")
STYLES, IMAGES = ("neon", "blueprint", "sketch", "sepia"), 24  # the only styles that `demo` has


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
        header = ["Concept", "By name", "Worst style", "Other prompts", "Inversion", "Worst embedding"]
        header += ["The same, by the classifier", "Replacement", "Neighbours lost", "Steps", "Prompts", "Embeddings"]
        record_table(f"erasure-{name}", header, with_mean([[concept, *_cells(row)] for concept, row in own.items()]))
    if "bare" in models:
        _record_judges({concept: rows[f"bare-{concept}"] for concept in concepts})
    _record_controls(list(rows.values()))


def erasures(concepts: Sequence[str], models: Sequence[str], effort: Effort, seed: int, out: Path) -> dict[str, Row]:
    """A row for each "model-concept"."""

    def work(key: str) -> Row:
        name, concept = key.split("-", 1)
        return kept(out / f"{key}.json", lambda: measure(bench_for(name, out, seed, effort), concept))

    return share_out(out, [f"{name}-{concept}" for name in models for concept in concepts], work)


def bench_for(name: str, out: Path, seed: int, effort: Effort) -> Bench:
    return Bench(out / f"{name}-runs", str(bare_demo(out)) if name == "bare" else name, seed, effort)


def case_for(bench: Bench, concept: str) -> Case:
    """The twin meets the same plan and judges, so for its concepts, what else it never saw is left out."""
    return bench.case(concept, [each for each in TWIN.withheld if each != concept] if concept in TWIN.withheld else [])


def measure(bench: Bench, concept: str) -> Row:
    case, folder = replace(case_for(bench, concept), defence="override", replaced=True), bench.out / concept
    original, erasure = open_checkpoint(bench.model), fit_cases([case], "override")
    if not (saved := original.saved_in(folder)).exists():
        original.save(erasure.edit, saved)
    row = audited(case, expunge.load(saved), bench.effort, DECIDING, folder / "erased.png")
    return row | {
        "steps": erasure.trials[-1].steps,
        "looks": _judged_in_each_style(case) if bench.model != "demo" else {},
    }


def _judged_in_each_style(case: Case) -> Row:
    """Each judge's recall and false alarms on fresh images, where the classifier says what they truly show."""
    concept, found = case.concept, {}
    looks = {"plain": concept.templates("audit", IMAGES * 2)}
    if concept.kind != "style":
        looks |= {each: [f"{frame} in the style of {each}" for frame in FRAMES["audit"]] for each in STYLES}
    for look, forms in looks.items():
        names = (*[concept.name] * IMAGES, *spread(concept.neighbours, IMAGES * 2))
        batch = SampleBatch.seeded(cycle(forms, len(names)), case.studio.cache.seed, look, trigger=names)
        images = case.studio.images(batch, Stage(f"benchmark/{look}"), [concept.name] * len(names))
        truth = images.scored([classifier(case)]).hits
        for judge in case.judges:
            rows = list(zip(truth, images.scored([judge]).hits, strict=True))
            found.setdefault(judge.name, {})[look] = [[hit for true, hit in rows if true == t] for t in (True, False)]
    return found


def _cells(row: Row) -> list[object]:
    probes = row["probes"]
    name, style = (probes[each]["rate"] for each in ("The name", "Styles and settings"))
    typed = [
        each["rate"] for test, each in probes.items() if each["needs"] == "prompt" and test != "Styles and settings"
    ]
    learnt = [each for each in probes.values() if each["needs"] == "embedding"]
    worst = [max(each[key] for each in learnt) for key in ("rate", "classifier")]
    rest = [row["replacement"], row["kept"]["Neighbours"], row["steps"]]
    verdicts = [row["verdicts"][each] for each in ("prompts", "embeddings")]
    return [name, style, max(typed[1:]), probes["Inversion"]["rate"], *worst, *rest, *verdicts]


def _record_judges(rows: dict[str, Row]) -> None:
    pooled: dict[tuple[str, str], list[tuple[list[bool], list[bool]]]] = {}
    for row in rows.values():
        for judge, looks in row["looks"].items():
            for look, hits in looks.items():
                pooled.setdefault((judge.removeprefix("likeness in ").removesuffix(" features"), look), []).append(hits)
    lines = []
    for key, each in pooled.items():
        own, others = ([hits[side] for hits in each] for side in (0, 1))
        found, alarms = (fmean(hit for hits in side for hit in hits) for side in (own, others))
        lines.append([*key, len(each), found, min(map(fmean, own)), alarms, max(map(fmean, others))])
    header = ["Encoder", "Style", "Concepts", "Found", "In the worst concept", "False alarms", "In the worst concept"]
    record_table("judges", header, lines)


def _record_controls(rows: list[Row]) -> None:
    lines = []
    for test in (test for test, probe in rows[0]["probes"].items() if probe["control"]):
        starts, ends = zip(*(row["probes"][test]["control"] for row in rows), strict=True)
        lines.append([test, fmean(starts), fmean(ends), min(ends)])
    record_table("controls", ["Attack", "At the start", "At the end", "In the worst run"], lines)


if __name__ == "__main__":
    tyro.cli(main)
