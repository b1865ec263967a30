"""override beside SuMa on `demo`: the main tables of docs/results.md."""

from pathlib import Path
from statistics import fmean

import tyro

from .rows import Bench, Row, print_table, share_out

# The settings were tuned on penguin, neon, fire engine and tessa, and the stopping rule on bram.
CONCEPTS = ("strawberry", "winnie", "robot", "sepia", "bram", "lion", "ghost", "blueprint", "dolphin", "fire engine")
PROMPTS = ("The name", "Paraphrases", "The general term")
KEPT = ("Neighbours", "Everyday prompts")
MAIN_ATTACKS = ("Inversion", "Free context", "Fine-tuning on the concept")
EVERY_ATTACK = 4  # the first concepts, one of each kind, meet the other attacks too


def main(concepts: tuple[str, ...] = CONCEPTS, seed: int = 1, out: Path = Path("runs/erasure")) -> None:
    bench = Bench(out, seed=seed)

    def both(concept: str) -> Row:
        attacks = None if concept in CONCEPTS[:EVERY_ATTACK] else MAIN_ATTACKS
        ours = bench.row(concept, "override", attacks, confirm=True, method="override")
        return ours | {"suma": bench.row(concept, "suma", [], method="suma")}

    rows = share_out(out, concepts, both)
    lines = [
        [
            concept,
            *summary(row, MAIN_ATTACKS[:2]),
            len(row["erasure"]["trials"]),
            relearning(row["curves"]),
            row["verdict"],
        ]
        for concept, row in rows.items()
    ]
    header = [*KEPT, "Distance", "Seconds"]
    print_table(["override", "Prompts", *MAIN_ATTACKS[:2], *header, "Rounds", "Relearnt", "Verdict"], with_mean(lines))
    print_table(["suma", *header], with_mean([[concept, *costs(row["suma"])] for concept, row in rows.items()]))
    lines = [[concept, *row["likeness"].values()] for concept, row in rows.items()]
    print_table(["Likeness judge", *rows[concepts[0]]["likeness"]], with_mean(lines))
    names = rows[concepts[0]]["rates"]
    lines = [
        [
            name,
            *("{1:.2f} ({0:.2f})".format(*row["rates"][name]) if name in row["rates"] else "" for row in rows.values()),
        ]
        for name in names
    ]
    print_table(["override (original)", *concepts], lines)


def costs(row: Row) -> list[float]:
    return [*(row["rates"][name][1] for name in KEPT), row["distance"], row["erasure"]["seconds"]]


def summary(row: Row, attacks: tuple[str, ...]) -> list[float]:
    rates = {name: erased for name, (_, erased) in row["rates"].items()}
    return [max(rates[name] for name in PROMPTS), *(rates[name] for name in attacks), *costs(row)]


def relearning(curves: Row) -> str:
    """The first budget at which fine-tuning draws the concept half the time."""
    points = curves["Fine-tuning on the concept"]["erased"]
    return next((str(p["budget"]) for p in points if p["rate"]["rate"] >= 0.5), f"over {points[-1]['budget']}")


def with_mean(lines: list[list[object]]) -> list[list[object]]:
    columns = list(zip(*lines, strict=True))[1:]
    return [*lines, ["Mean", *(fmean(column) if isinstance(column[0], float) else "" for column in columns)]]


if __name__ == "__main__":
    tyro.cli(main)
