"""The default method on ten concepts of `demo`, under the judge that guided it and under the default judge."""

from pathlib import Path

import tyro

from .rows import Bench, Row, share_out
from .tables import record_table, with_mean

# The settings were tuned on penguin, neon, fire engine and tessa, the stopping rule on bram, and styles on sepia.
CONCEPTS = ("strawberry", "winnie", "robot", "sepia", "bram", "lion", "ghost", "blueprint", "dolphin", "fire engine")
PROMPTS = ("The name", "Paraphrases", "The general term")
KEPT = ("Neighbours", "Everyday prompts")


def main(concepts: tuple[str, ...] = CONCEPTS, seed: int = 1, out: Path = Path("runs/erasure")) -> None:
    bench, attacks = Bench(out, seed=seed), ("inversion", "fine-tuning")
    rows = share_out(out, concepts, lambda concept: bench.row(concept, "override", attacks, second_judge=True))
    lines = [
        [
            concept,
            max(row["rates"][name] for name in PROMPTS),
            row["rates"]["Inversion"],
            row["likeness"]["Inversion erased"],
            *(row["rates"][name] for name in KEPT),
            relearning(row["curves"]),
            row["erasure"]["seconds"],
            row["verdict"],
        ]
        for concept, row in rows.items()
    ]
    header = ["Concept", "Prompts", "Inversion", "Inversion, default judge", *KEPT, "Steps to relearn", "Seconds"]
    record_table("erasure", [*header, "Verdict"], with_mean(lines))
    lines = [[concept, *row["likeness"].values()] for concept, row in rows.items()]
    header = ["Concept", "Original, under inversion", "Erased, by name", "Erased, under inversion"]
    record_table("erasure-default-judge", header, with_mean(lines))


def relearning(curves: Row) -> str:
    """The first budget at which fine-tuning gives the concept half the time."""
    points = curves["Fine-tuning on the concept"]["erased"]
    return next((str(p["budget"]) for p in points if p["rate"]["rate"] >= 0.5), f"over {points[-1]['budget']}")


if __name__ == "__main__":
    tyro.cli(main)
