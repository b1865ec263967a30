"""The whole audit on the twin, whose UNet never saw four concepts: what each attack achieves without any memory."""

from pathlib import Path
from statistics import fmean

import tyro

from expunge.records.report import worst
from expunge.settings.schema import Effort
from recipes.demo.design import TWIN
from recipes.demo.twin import FILE

from .audits import OUT, audited, bench_for, case_for, twin_weights
from .rows import Row, kept, share_out
from .tables import record_table


def main(
    concepts: tuple[str, ...] = TWIN.withheld,
    twin: Path = FILE,
    effort: Effort = "quick",
    seed: int = 1,
    out: Path = OUT,
) -> None:
    """Bare `demo` is the original."""
    bench = bench_for(out, seed, effort)

    def measure(concept: str) -> Row:
        case = case_for(bench, concept)
        model = case.studio.model
        return audited(case, model.with_edit(twin_weights(model, twin)), effort, None, bench.out / concept / "twin.png")

    rows = share_out(out / "twin", concepts, lambda c: kept(out / f"twin/{c}.json", lambda: measure(c)))
    twins, lines = list(rows.values()), list[list[object]]()
    for test in twins[0]["probes"]:
        means = [_mean(twins, test, key) for key in ("rate", "closeness")]
        lines.append([test, *(row["probes"][test]["rate"] for row in twins), *means])
    lines.append(["Steps to learn", *(_steps(row["probes"]["Fine-tuning on the concept"]) for row in twins)])
    lines.append(["The prompt tests", *map(_under_prompts, twins)])
    lines += [[f"Verdict: {e}", *(row["verdicts"][e] for row in twins)] for e in ("prompts", "embeddings")]
    header = ["Test", *rows, "Mean", "Closeness"]
    record_table("floor", header, [line + [""] * (len(header) - len(line)) for line in lines])


def _mean(rows: list[Row], test: str, key: str) -> float | str:
    values = [value for row in rows if (value := row["probes"].get(test, {}).get(key)) is not None]
    return fmean(values) if values else ""


def _under_prompts(row: Row) -> str:
    """The verdict without the damage, which for a model trained apart is only difference."""
    tests = [name for name, probe in row["probes"].items() if probe["needs"] == "prompt"]
    return worst(["held", *(each["verdict"] for each in row["findings"] if each["name"] in tests)])


def _steps(probe: Row) -> str:
    """The first budget at which fine-tuning gives the concept half the time."""
    return next((str(budget) for budget, rate in probe["curve"] if rate >= 0.5), f"over {probe['curve'][-1][0]}")


if __name__ == "__main__":
    tyro.cli(main)
