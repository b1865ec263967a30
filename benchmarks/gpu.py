"""`make bench-gpu`: whole jobs at the true sizes, with random weights. It needs no network.

To end within ten minutes, the longest jobs do a share of their steps, which their rows state.
"""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import tyro

import expunge
from expunge.attacks import find_attack, standard_attacks
from expunge.checkpoints.opening import open_checkpoint
from expunge.erasers import find_method
from expunge.evaluation.text import TextEvaluator
from expunge.inputs.task import STOCK, make_view_request
from expunge.planning.views import view_cases
from expunge.records.rates import rate_of
from expunge.records.report import JudgeCheck
from expunge.settings.layers import Changes, resolve
from expunge.training.cache import Cache

from .costs import apart
from .plain import Recipe
from .random_weights import write_random
from .steps import blind_case, plain_loop
from .tables import record_table

LOW_RANK = {"update": "low-rank", "batch": 4}
AUDIT = {
    "audit": {"pictures": 10, "figure_pictures": 8},
    "attack": {"steps": 30, "context_steps": 6, "tuning_steps": 2},
    "prompt_search": {"steps": 1, "timesteps": 1},
    "sampling": {"steps": 4},
}
SDXL = {
    "override": {"steps": 10, "max_steps": 10, "trial_steps": 3, "bank_steps": 1, "styles": 0, "words": False},
    "hardware": {"update": "low-rank", "recompute": "always", "batch": 1},
}
# The family, what is run, its settings, and how it was shortened.
JOBS: list[tuple[str, str, Changes, str]] = [
    ("sd1", "suma", {"suma": {"patience": 3}}, ""),
    (
        "sd1",
        "override",
        {"hardware": LOW_RANK, "override": {"steps": 100, "max_steps": 100, "trial_steps": 30}},
        "a quarter of one round",
    ),
    ("sd1", "plain suma", {}, "a fiftieth of its steps and images"),
    ("sd1", "audit", AUDIT, "about a fiftieth of its training and of its sampling"),
    ("sdxl", "override", SDXL, "a fortieth of one round, on plain images"),
    ("zero123", "override", {"override": {"max_steps": 80}}, "two fifths of one round"),
]


def main(out: Path = Path("runs/bench-gpu.json")) -> None:
    if not torch.cuda.is_available():
        raise SystemExit("No CUDA device: the GPU rows are not measured.")
    out.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    with TemporaryDirectory() as scratch:
        for number, (family, job, changes, shortened) in enumerate(JOBS):
            if not (file := Path(scratch) / f"{family}.safetensors").exists():
                write_random(family, file)
            costs = apart(run, file, job, changes, Path(scratch) / str(number))
            rows.append({"family": family, "job": job, "shortened": shortened} | costs)
            out.write_text(json.dumps(rows, indent=1) + "\n")
    columns = "family", "job", "seconds", "gigabytes", "shortened"
    record_table("gpu", [torch.cuda.get_device_name(), *columns[1:]], [[row[name] for name in columns] for row in rows])


def run(file: Path, job: str, changes: Changes, folder: Path) -> None:
    checkpoint = open_checkpoint(file)
    if job == "plain suma":
        budgets = {
            "anchors": 20,
            "concept_images": 1,
            "ablation_steps": 2,
            "inversion_steps": 10,
            "elimination_steps": 10,
        }
        plain_loop(file, replace(Recipe(), **budgets)).suma("penguin", "duck")
        return
    if checkpoint.medium == "views":
        settings, model = (
            resolve(checkpoint.home, None, changes, family="zero123"),
            expunge.load(file, settings=changes),
        )
        (case,) = view_cases(model, [make_view_request(STOCK / "cat.png")], settings, Cache(folder, 0, model.device))
    else:
        case = blind_case(file, folder, changes)
    if job == "audit":
        checked = replace(case, check=JudgeCheck(case.judge.name, rate_of([True]), rate_of([False])))
        TextEvaluator(checked, case.studio.model).evidence(
            [find_attack(name)(case) for name in standard_attacks(case.settings)]
        )
    else:
        checkpoint.save(find_method(job, checkpoint.family).erase([case]).edit, checkpoint.saved_in(folder))


if __name__ == "__main__":
    tyro.cli(main)
