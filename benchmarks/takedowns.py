"""Five takedowns in a row on `demo`, each from the model that the last one left."""

import json
from pathlib import Path

import tyro

import expunge

from .tables import record_table

CONCEPTS = ("strawberry", "robot", "sepia", "dolphin", "bram")


def main(concepts: tuple[str, ...] = CONCEPTS, seed: int = 2, out: Path = Path("runs/takedowns")) -> None:
    """Only the last run is audited, which covers them all."""
    model: str | Path = "demo"
    for number, concept in enumerate(concepts, start=1):
        model = expunge.erase(
            model, concept=concept, seed=seed, audit=concept == concepts[-1], out=out / str(number)
        ).model
    lines = []
    for entry in json.loads(model.with_name("report.json").read_bytes())["concepts"]:
        tests = {probe["name"]: probe["erased"]["rate"] for probe in entry["evidence"]["probes"] if probe["line"]}
        drops = [100 * damage["overall"]["fall"]["value"] for damage in entry["evidence"]["damage"][-2:]]
        lines.append([entry["concept"]["name"], entry["verdict"], *tests.values(), *drops])
    record_table(
        "takedowns", ["Concept", "Verdict", *tests, "Neighbours' fall since the first", "Everyday prompts'"], lines
    )


if __name__ == "__main__":
    tyro.cli(main)
