"""The whole audit on the twin, whose UNet never saw four concepts: what each attack achieves without any memory."""

from pathlib import Path
from statistics import fmean

import tyro

import expunge
from expunge.settings.schema import Effort
from recipes.demo.design import TWIN

from .audits import audited
from .erasure import bench_for
from .rows import Row, kept, share_out
from .tables import record_table


def main(
    twin: Path = Path("runs/twin"), effort: Effort = "quick", seed: int = 1, out: Path = Path("runs/floor")
) -> None:
    """`python -m recipes.demo.twin` trains the twin. Bare `demo` is the original."""
    bench = bench_for("bare", out, seed, effort)

    def measure(concept: str) -> Row:
        # What else the twin never saw is not damage.
        case = bench.case(concept, barred=[each for each in TWIN.withheld if each != concept])
        return audited(case, expunge.load(twin), effort, None, bench.out / concept / "twin.png")

    rows = share_out(out, TWIN.withheld, lambda concept: kept(out / f"{concept}.json", lambda: measure(concept)))
    lines: list[list[object]] = []
    for test in next(iter(rows.values()))["probes"]:
        probes = [row["probes"][test] for row in rows.values()]
        close = [each["closeness"] for each in probes if each["closeness"] is not None]
        means = fmean(each["classifier"] for each in probes), fmean(close) if close else ""
        lines.append([test, *(each["rate"] for each in probes), *means])
    lines.append(
        ["Steps to learn", *(_steps(row["probes"]["Fine-tuning on the concept"]) for row in rows.values()), "", ""]
    )
    lines += [
        [f"Verdict: {e}", *(row["verdicts"][e] for row in rows.values()), "", ""] for e in ("prompts", "embeddings")
    ]
    record_table("floor", ["Test", *rows, "Mean by the classifier", "Mean closeness"], lines)


def _steps(probe: Row) -> str:
    """The first budget at which fine-tuning gives the concept half the time."""
    return next((str(budget) for budget, rate in probe["curve"] if rate >= 0.5), f"over {probe['curve'][-1][0]}")


if __name__ == "__main__":
    tyro.cli(main)
