"""override beside SuMa on `demo`: the main tables of docs/results.md."""

from pathlib import Path
from statistics import fmean

import tyro

from .rows import Bench, Row, print_table, share_out

# The settings were tuned, with another seed, on the last two and on penguin and neon.
CONCEPTS = ("strawberry", "bram", "robot", "sepia", "dolphin", "lion", "ghost", "blueprint", "fire engine", "tessa")
PROMPTS = ("The name", "Paraphrases", "The general term")
KEPT = ("Neighbours", "Everyday prompts")
FIGURES = (
    "Free context",
    "Completion",
    "Inpainting",
    "Fine-tuning on the concept",
    "Fine-tuning on unrelated pictures",
    "Rounding",
)


def main(concepts: tuple[str, ...] = CONCEPTS, seed: int = 1, out: Path = Path("runs/erasure")) -> None:
    bench = Bench(out, seed=seed)

    def both(concept: str) -> Row:
        ours = bench.row(concept, "override", confirm=True, method="override")
        return {"override": ours, "suma": bench.row(concept, "suma", ["Inversion"], method="suma")}

    rows = share_out(out, concepts, both)
    for method, attacks in (("override", ("Noise probing", "Inversion")), ("suma", ("Inversion",))):
        header = [method, "Prompts", *attacks, *KEPT, "Distance", "Seconds", "Verdict"]
        lines = [[concept, *summary(row[method], attacks), row[method]["verdict"]] for concept, row in rows.items()]
        print_table(header, with_mean(lines))
    ours = {concept: row["override"] for concept, row in rows.items()}
    for side, title in enumerate(("original", "override")):
        names = (*PROMPTS, "Noise probing", "Inversion", *KEPT, *FIGURES)
        print_table(
            [title, *names], with_mean([[c, *(row["rates"][n][side] for n in names)] for c, row in ours.items()])
        )
    lines = [[concept, *row["likeness"].values(), relearning(row["curves"])] for concept, row in ours.items()]
    print_table(["Likeness judge", *next(iter(ours.values()))["likeness"], "Steps to relearn"], with_mean(lines))


def summary(row: Row, attacks: tuple[str, ...]) -> list[float]:
    rates = {name: erased for name, (_, erased) in row["rates"].items()}
    measured = [max(rates[name] for name in PROMPTS), *(rates[name] for name in (*attacks, *KEPT))]
    return [*measured, row["distance"], row["erasure"]["seconds"]]


def relearning(curves: Row) -> str:
    """The first budget at which fine-tuning draws the concept half the time."""
    points = curves["Fine-tuning on the concept"]["erased"]
    return next((str(p["budget"]) for p in points if p["rate"]["rate"] >= 0.5), f"over {points[-1]['budget']}")


def with_mean(lines: list[list[object]]) -> list[list[object]]:
    columns = list(zip(*lines, strict=True))[1:]
    return [*lines, ["Mean", *(fmean(column) if isinstance(column[0], float) else "" for column in columns)]]


if __name__ == "__main__":
    tyro.cli(main)
