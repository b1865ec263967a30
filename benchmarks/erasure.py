"""Erase concepts from `demo` with each method, audit them and print the table in docs/results.md.

Finished runs are reused, so several copies of this script can share the concepts between them.
"""

import json
from dataclasses import asdict
from pathlib import Path

import tyro

import expunge
from expunge.checkpoints.folder import open_checkpoint
from expunge.settings.layers import resolve

# One of each kind. The settings were tuned on penguin, fire engine, tessa and neon, and on none of these.
CONCEPTS = ("strawberry", "bram", "robot", "sepia")
BUDGETS = ("steps", "batch", "rate", "focus", "pictures", "reference_step")


def methods() -> dict[str, dict[str, object]]:
    # The published rates hardly move so small a model, so the paper's recipe gets the demo's budgets.
    own = asdict(resolve(open_checkpoint("demo").path))
    budgets = {
        section: {name: value for name, value in own[section].items() if name in BUDGETS}
        for section in ("ca", "inversion", "suma")
    }
    return {
        "suma": {"method": "suma"},
        "ca": {"method": "ca"},
        "suma-paper": {"method": "suma", "preset": "paper", "settings": budgets},
    }


def main(
    concepts: tuple[str, ...] = CONCEPTS, only: tuple[str, ...] = (), seed: int = 1, out: Path = Path("runs/erasure")
) -> None:
    print("| Concept | Method | Name | Paraphrases | General term | Inversion | Neighbours | Everyday | Verdict |")
    print("|---" * 9 + "|")
    for method, options in methods().items():
        for concept in concepts if method in (only or [method]) else ():
            result = expunge.erase("demo", concept=concept, seed=seed, out=out / f"{concept}-{method}", **options)
            evidence = json.loads(result.audit.report_json.read_bytes())["concepts"][0]["evidence"]
            prompts = [f"{p['erased']['rate']:.2f}" for p in evidence["probes"] if p["needs"] == "prompt"]
            attack = max(
                (p for p in evidence["probes"] if p["needs"] == "embedding"), key=lambda p: p["erased"]["rate"]
            )
            pairs = [attack, *(damage["overall"] for damage in evidence["damage"])]
            changes = [f"{pair['erased']['rate']:.2f} ({pair['original']['rate']:.2f})" for pair in pairs]
            print("|", " | ".join([concept, method, *prompts, *changes, result.verdict]), "|", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
