"""override with one part changed at a time, and the other methods, under a quick audit. Each trains for one round."""

from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import tyro

from expunge.checkpoints.opening import open_checkpoint
from expunge.settings.layers import resolve
from expunge.settings.schema import Override

from .rows import Bench, Row, share_out
from .tables import record_table

CHANGES = {
    "complete": {},
    "no adversary": {"adversaries": 0},
    "no other styles": {"styles": 0},
    "no margin or blend": {"margin": 0, "blend": 0},
    "unaligned pairs": {"pairs": "unaligned"},
    "no random prompts": {"words": False},
}
BUDGETS = ("steps", "batch", "rate", "focus", "pictures", "reference_step")


def variants() -> dict[str, Row]:
    once = {"max_steps": Override().steps, "trial_steps": 1}
    options = {label: {"settings": {"override": once | change}} for label, change in CHANGES.items()}
    options["low rank"] = {"settings": {"override": once, "hardware": {"update": "low-rank"}}}
    # The published rates hardly move so small a model, so the paper's recipe gets the demo's budgets.
    own = asdict(resolve(open_checkpoint("demo").path))
    budgets = {part: {k: v for k, v in own[part].items() if k in BUDGETS} for part in ("ca", "inversion", "suma")}
    return options | {
        "ca": {"method": "ca"},
        "suma": {"method": "suma"},
        "suma as published": {"method": "suma", "preset": "paper", "settings": budgets},
    }


def main(
    concepts: tuple[str, ...] = ("robot",), only: tuple[str, ...] = (), seed: int = 1, out: Path = Path("runs/ablation")
) -> None:
    bench = Bench(out, seed=seed, effort="quick")
    chosen = {label: options for label, options in variants().items() if label in (only or [label])}
    rows = share_out(out, concepts, lambda c: {v: bench.row(c, v, ["inversion"], **each) for v, each in chosen.items()})
    tests = "The name", "Inversion", "Neighbours", "Everyday prompts"
    lines = [
        [label, *(fmean(row[label]["rates"][test] for row in rows.values()) for test in tests)] for label in chosen
    ]
    record_table("ablation", ["Variant", *tests], lines)


if __name__ == "__main__":
    tyro.cli(main)
