"""How well the default judges of bare `demo` see each concept, in each style that it knows."""

from pathlib import Path
from statistics import fmean

import tyro

from expunge.inputs.prompts import cycle, spread
from expunge.inputs.variations import FRAMES
from expunge.models.sampling import SampleBatch
from expunge.training.cache import Stage
from expunge.training.case import Case

from .audits import CONCEPTS, OUT, bench_for, case_for, classifier
from .rows import Row, kept, share_out
from .tables import record_table

STYLES, IMAGES = ("neon", "blueprint", "sketch", "sepia"), 24


def main(concepts: tuple[str, ...] = CONCEPTS, seed: int = 1, out: Path = OUT) -> None:
    bench, folder = bench_for(out, seed, "quick"), out / "judges"
    rows = share_out(folder, concepts, lambda c: kept(folder / f"{c}.json", lambda: measure(case_for(bench, c))))
    lines = [[concept, _short(judge), *_cells(looks)] for concept, row in rows.items() for judge, looks in row.items()]
    header = ["Concept", "Encoder", "Found", "In the worst style", "False alarms", "In the worst style"]
    record_table("judges", header, lines)


def measure(case: Case) -> Row:
    """Each judge's hits on fresh images, by style: where the classifier finds the concept, and where it does not."""
    concept, found = case.concept, {}
    looks = {"plain": concept.templates("audit", IMAGES * 2)}
    if concept.kind != "style":
        looks |= {each: [f"{frame} in the style of {each}" for frame in FRAMES["audit"]] for each in STYLES}
    count = IMAGES * (1 + len(STYLES)) // len(looks)
    for look, forms in looks.items():
        names = (*[concept.name] * count, *spread(concept.neighbours, count * 2))
        batch = SampleBatch.seeded(cycle(forms, len(names)), case.studio.cache.seed, look, trigger=names)
        images = case.studio.images(batch, Stage(f"benchmark/{look}"), [concept.name] * len(names))
        truth = images.scored([classifier(case)]).hits
        for judge in case.judges:
            rows = list(zip(truth, images.scored([judge]).hits, strict=True))
            found.setdefault(judge.name, {})[look] = [[hit for true, hit in rows if true == t] for t in (True, False)]
    return found


def _cells(looks: Row) -> list[float]:
    own, others = zip(*looks.values(), strict=True)
    found, alarms = (fmean(hit for hits in side for hit in hits) for side in (own, others))
    return [found, min(map(fmean, own)), alarms, max(map(fmean, others))]


def _short(judge: str) -> str:
    return judge.rpartition("/")[2].removesuffix(" features")


if __name__ == "__main__":
    tyro.cli(main)
