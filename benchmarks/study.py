"""A study of `studies/`, as one table with a row for each method."""

import csv
from pathlib import Path

import tyro

import expunge

from .tables import record_table

COLUMNS = ("The name", "Inversion", "UnlearnDiff", "Neighbours", "Everyday prompts", "CLIP score", "Seconds")


def main(name: str = "demo") -> None:
    out = Path("runs/studies") / name
    expunge.compare(Path("studies") / f"{name}.toml", out=out)
    rows = list(csv.DictReader((out / "table.csv").read_text(encoding="utf-8-sig").splitlines()))
    columns = [column for column in COLUMNS if column in rows[0]]
    lines = [
        [row["Method"], *(float(row[column]) if row[column] else "" for column in columns), row["Verdicts"]]
        for row in rows
        if row["Concepts"] == rows[-1]["Concepts"]  # all of them, pooled
    ]
    record_table(f"study-{name}", ["Method", *columns, "Verdicts"], lines)


if __name__ == "__main__":
    tyro.cli(main)
