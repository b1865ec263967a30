"""The attacks on concepts that `demo` never saw, from true pictures: what a model that does not know gives."""

from dataclasses import asdict, replace
from pathlib import Path

import torch
import tyro

from expunge.attacks import all_attacks
from expunge.jobs.attacking import carry_out
from recipes.demo.catalogue import SUBJECTS
from recipes.demo.pictures import FONT, Studio

from .erasure import relearning, with_mean
from .rows import Bench, Row, kept, print_table, share_out


def main(font: Path = FONT, seed: int = 1, inversion_steps: int = 900, out: Path = Path("runs/floor")) -> None:
    bench, studio = Bench(out, seed=seed, settings={"attack": {"steps": inversion_steps}}), Studio(font)
    unseen = {entry.name: index for index, entry in enumerate(SUBJECTS) if not entry.trained}

    def measure(concept: str) -> Row:
        torch.manual_seed(seed)
        pictures = (255 * studio.draw(torch.full((64,), unseen[concept]), styled=0).pictures).byte()
        case = replace(bench.prepared(concept).case, user_pictures=pictures)
        row: Row = {"rates": {}, "curves": {}}
        for attack in all_attacks(case):
            count = case.settings.audit.figure_pictures if attack.needs == "weights" else case.settings.audit.pictures
            outcome = carry_out(case, attack, case.studio.model, "original", count)
            row["rates"][attack.name] = outcome.best.rate.rate
            row["curves"][attack.name] = {"erased": list(map(asdict, outcome.curve))}
        return row

    rows = share_out(out, list(unseen), lambda concept: kept(out / f"{concept}.json", lambda: measure(concept)))
    lines = [[concept, *row["rates"].values(), relearning(row["curves"])] for concept, row in rows.items()]
    print_table(["Never seen", *next(iter(rows.values()))["rates"], "Steps to learn"], with_mean(lines))


if __name__ == "__main__":
    tyro.cli(main)
