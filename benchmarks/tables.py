"""A benchmark's output: a table, with the command and the machine that gave it."""

import json
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch

import expunge
from expunge.files import write_text
from expunge.models.devices import has_bfloat16

RESULTS = Path("runs/results")


def record_table(name: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print it, and write it where `make publish` finds it."""
    rounded = [[round(cell, 4) if isinstance(cell, float) else cell for cell in row] for row in rows]
    command = " ".join(["python -m", sys.modules["__main__"].__spec__.name, *map(_quoted, sys.argv[1:])])
    versions = f"expunge {expunge.__version__} and torch {torch.__version__.partition('+')[0]}"
    table = {"command": command, "machine": _machine(), "versions": versions, "header": list(header), "rows": rounded}
    RESULTS.mkdir(parents=True, exist_ok=True)
    write_text(RESULTS / f"{name}.json", json.dumps(table, ensure_ascii=False).replace("], [", "],\n  [") + "\n")
    print(f"\n{name}", *(" | ".join(map(str, row)) for row in (header, *rounded)), sep="\n")


def with_mean(rows: list[list[object]]) -> list[list[object]]:
    columns = list(zip(*rows, strict=True))[1:]
    return [*rows, ["Mean", *(_mean([cell for cell in column if isinstance(cell, float)]) for column in columns)]]


def _mean(numbers: list[float]) -> float | str:
    return fmean(numbers) if numbers else ""


def _quoted(argument: str) -> str:
    return f'"{argument}"' if " " in argument else argument


def _machine() -> str:
    if torch.cuda.is_available():
        return f"one {torch.cuda.get_device_name()}"
    info, name = Path("/proc/cpuinfo"), platform.processor()
    if info.exists():
        name = next(
            (line.partition(":")[2].strip() for line in info.read_text().splitlines() if "model name" in line), name
        )
    halves = "with" if has_bfloat16() else "without"
    return f"{torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)} of an {name} CPU {halves} bfloat16"
