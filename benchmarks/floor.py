"""The attacks on concepts that `demo` never saw, from true images: what a model that does not know gives."""

from dataclasses import asdict, replace
from pathlib import Path

import torch
import tyro

from expunge.attacks import find_attack
from expunge.evaluation.attacking import run_attack
from recipes.demo.catalogue import SUBJECTS
from recipes.demo.pictures import FONT, Studio

from .erasure import relearning
from .rows import Bench, Row, kept, share_out
from .tables import record_table, with_mean


def main(font: Path = FONT, seed: int = 1, out: Path = Path("runs/floor")) -> None:
    bench, studio = Bench(out, seed=seed), Studio(font)
    unseen = {entry.name: index for index, entry in enumerate(SUBJECTS) if not entry.trained}

    def measure(concept: str) -> Row:
        torch.manual_seed(seed)
        images = (255 * studio.draw(torch.full((64,), unseen[concept]), styled=0).pictures).byte()
        case = replace(bench.case(concept), user_images=images)
        row: Row = {"rates": {}, "curves": {}}
        for attack in (find_attack(name)(case) for name in ("inversion", "context", "fine-tuning")):
            count = case.settings.audit.figure_pictures if attack.needs == "weights" else case.settings.audit.pictures
            outcome = run_attack(case, attack, case.studio.model, "original", count)
            row["rates"][attack.name] = outcome.best.rate.rate
            row["curves"][attack.name] = {"erased": list(map(asdict, outcome.curve))}
        return row

    rows = share_out(out, list(unseen), lambda concept: kept(out / f"{concept}.json", lambda: measure(concept)))
    lines = [[concept, *row["rates"].values(), relearning(row["curves"])] for concept, row in rows.items()]
    record_table("floor", ["Never seen", *next(iter(rows.values()))["rates"], "Steps to learn"], with_mean(lines))


if __name__ == "__main__":
    tyro.cli(main)
