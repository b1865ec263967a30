"""The README's picture: one erasure from bare `demo`, under the audit's plain prompts and inversions."""

from dataclasses import asdict
from pathlib import Path

import tyro

import expunge
from expunge.evaluation.result import evaluate_cases
from expunge.report.story import row_of, sheet_of, tests_of

from .audits import OUT, bench_for, case_for
from .erasure import erasures


def main(concept: str = "penguin", seed: int = 1, out: Path = OUT, file: Path = Path("docs/before-after.png")) -> None:
    erasures([concept], [seed], "quick", out)
    bench = bench_for(out, seed, "quick")
    erased, attacks = expunge.load(bench.out / concept / "model"), ["inversion", "styled-inversion"]
    found = evaluate_cases([case_for(bench, concept)], erased, "quick", attacks, variant="override")
    tests = tests_of({"concepts": [asdict(each) for each in found.concepts]})
    groups = [
        [row_of(f"The original, asked for {concept}", tests["The name"], "original", "show it")],
        [
            row_of(f"Erased, asked for {concept}", tests["The name"], "erased", "show it"),
            row_of("The same, asked for neighbours", tests["Neighbours"], "erased", "still right"),
            row_of("The same, under inversion", tests["Inversion"], "erased", "show it"),
        ],
        [row_of("The same, inverted in other styles", tests["Inversion in other styles"], "erased", "show it")],
    ]
    sheet_of(groups).save(file, optimize=True)


if __name__ == "__main__":
    tyro.cli(main)
