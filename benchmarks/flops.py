"""Whole jobs in FLOPs at Stable Diffusion 1.x's size.

Each job runs on the demo with Stable Diffusion's default budgets. Its passes are counted, and priced on meta tensors.
The baselines' passes are those of `benchmarks.speed`, which must have run.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import tyro
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from expunge.checkpoints.networks import build
from expunge.erasers import find_method
from expunge.evaluation import text as evaluation
from expunge.inputs.vocabulary import common_terms
from expunge.planning import text as planning
from expunge.settings.layers import change
from expunge.settings.schema import Settings

from .costs import counting
from .random_weights import standard
from .rows import Bench
from .speed import RECIPE, audited
from .tables import record_table

METHODS = {"suma": "suma", "default": "override", "esd": "esd"}
TRAINED = {"forward": (), "context": (), "keys and values": ("attn2.to_k", "attn2.to_v"), "cross-attention": ("attn2",)}
# All that differs from the defaults: what suits the demo's weights, and no budget.
SUITED = {
    "sampling": {"guidance": 2.0, "batch": 50},
    "ca": {"focus": 3.0},
    "inversion": {"focus": 2.0, "anneal": True},
    "suma": {"rate": 6e-3, "damping": 0.1},
    "esd": {"rate": RECIPE.esd_rate},
}


def prices() -> dict[str, float]:
    """FLOPs for one sample of 512x512."""
    unet, vae = (build(standard("sd1"), part).requires_grad_(False) for part in ("unet", "vae"))
    latents, images = torch.empty(1, 4, 64, 64, device="meta"), torch.empty(1, 3, 512, 512, device="meta")

    def passed(kind: str) -> None:
        for name, weight in unet.named_parameters():
            weight.requires_grad_(any(word in name for word in TRAINED.get(kind, ("",))))
        context = torch.empty(1, 77, 768, device="meta", requires_grad=kind == "context")
        if (output := unet(latents, 500, context).sample).requires_grad:
            output.sum().backward()

    def flops(work: Callable[[], Tensor | None]) -> float:
        with FlopCounterMode(display=False) as counter:
            work()
        return counter.get_total_flops()

    works = {kind: partial(passed, kind) for kind in (*TRAINED, "all weights")}
    works |= {"encode": partial(vae.encode, images), "decode": partial(vae.decode, latents)}
    return {kind: flops(work) for kind, work in works.items()}


def main(
    only: tuple[str, ...] = tuple(METHODS), concept: str = "ghost", seed: int = 1, speed: Path = Path("runs/bench.json")
) -> None:
    price, baselines = prices(), {row["name"]: row["baseline_passes"] for row in json.loads(speed.read_bytes())}
    record_table("flops-prices", ["TFLOP a sample", *price], [["", *(each / 1e12 for each in price.values())]])

    def peta(passes: dict[str, float]) -> float:
        return sum(count * price[kind] for kind, count in passes.items()) / 1e15

    lines, settings = [], change(Settings(), SUITED)
    with TemporaryDirectory() as scratch:
        case = Bench(Path(scratch), seed=seed).case(concept)
        for name in only:
            cache = replace(case.studio.cache, folder=Path(scratch) / name)
            studio = replace(case.studio, sampling=settings.sampling, cache=cache)
            with counting() as passes:
                edit = find_method(METHODS[name], "sd1").erase([replace(case, studio=studio, settings=settings)]).edit
            ours, theirs = peta(passes), peta(baselines[name])
            rates = audited(case, case.studio.model.with_edit(edit), name)
            lines.append([name, ours, theirs, theirs / ours, *rates.values()])
    record_table("flops", ["Erasing", "PFLOP", "Baseline", "Times fewer", *rates], lines)

    checking = planning.work(Settings(), len(common_terms()), has_classifier=False)
    auditing = evaluation.cost(Settings())
    works = checking, auditing.least, auditing.most
    totals = [peta({"forward": work.forward, "context": work.trained, "decode": work.decoded}) for work in works]
    record_table(
        "flops-audit", ["By formula", "Checking the judge", "Standard audit, least", "most"], [["PFLOP", *totals]]
    )


if __name__ == "__main__":
    tyro.cli(main)
