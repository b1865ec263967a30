"""The verdicts that override earns on `demo-3d`, for the tasks that change the most or the least."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import tyro

import expunge
from expunge.inputs.task import STOCK
from expunge.settings.schema import Effort

from .rows import Row, kept
from .tables import record_table
from .tasks import TASKS

EVERY = TASKS | {"neutral shape": replace(TASKS["barrier"], forget=STOCK / "teapot.png", override=None)}


def main(
    tasks: tuple[str, ...] = ("barrier", "neutral shape", "car"),
    effort: Effort = "quick",
    seed: int = 1,
    out: Path = Path("runs/view-verdicts"),
) -> None:
    rows = {name: kept(out / f"{name}.json", partial(measure, name, effort, seed, out / name)) for name in tasks}
    record_table("view-verdicts", ["Task", *rows[tasks[0]]], [[name, *row.values()] for name, row in rows.items()])


def measure(name: str, effort: Effort, seed: int, folder: Path) -> Row:
    settings = {"reconstruction": {"in_report": False}}
    result = expunge.erase("demo-3d", **vars(EVERY[name]), out=folder, seed=seed, effort=effort, settings=settings)
    evidence = json.loads(result.audit.report_json.read_bytes())["concepts"][0]["evidence"]
    row = {"Worst test": max(probe["erased"]["hits"] / probe["erased"]["total"] for probe in evidence["probes"])}
    row |= {f"{each['name']}: SSIM drop": each["ssim_fall"]["value"] for each in evidence["fidelity"] if each["line"]}
    return row | {"Verdict": result.audit.verdict}


if __name__ == "__main__":
    tyro.cli(main)
