"""Each kind of step at Stable Diffusion 1.x's true size, with random weights, beside the plain loop's."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import torch
import tyro
from diffusers import StableDiffusionPipeline
from torch.optim.optimizer import register_optimizer_step_post_hook

from expunge.checkpoints.opening import open_checkpoint
from expunge.erasers import ca, esd
from expunge.inputs.concept import Concept
from expunge.models.loading import load_model
from expunge.settings.layers import Changes, resolve
from expunge.settings.schema import Hardware
from expunge.training.cache import Cache, Stage
from expunge.training.case import Case
from expunge.training.inversion import find_soft_prompt
from expunge.training.studio import Studio

from .costs import apart, now
from .plain import Plain, Recipe
from .random_weights import write_random
from .rows import Row
from .tables import record_table

# The plain ESD step is timed with no rollout; the published one adds 24.5 sampling steps on average.
KINDS = ("sampling", "inversion", "ablation", "esd")
CONCEPT = Concept("penguin", "object", "bird", "duck", tuple("abcdefghijk"), (), ("bus",), tuple("lmnopqrstuvwxyz"))


def blind_case(file: Path, work: Path, changes: Changes) -> Case:
    """Random weights draw nothing, so a judge that never sees anything stands in."""
    checkpoint = open_checkpoint(file)
    settings = resolve(checkpoint.home, None, changes, family=checkpoint.family)
    model, judge = (
        load_model(checkpoint, settings.hardware),
        SimpleNamespace(name="blind", scores=lambda seen, _: -torch.ones(len(seen))),
    )
    return Case(Studio(model, settings.sampling, Cache(work, 0, model.device)), CONCEPT, judge, settings, None)


def plain_loop(file: Path, recipe: Recipe) -> Plain:
    model = load_model(open_checkpoint(file), Hardware(precision="float32"))
    model.tokenizer.model_max_length = model.prompt_length
    unet, vae = (each.to(memory_format=torch.contiguous_format) for each in (model.network, model.vae))
    parts = vae, model.text_encoder, model.tokenizer, unet, model.schedule.scheduler
    return Plain(StableDiffusionPipeline(*parts, None, None, None, False), recipe)


def main(steps: int = 3) -> None:
    """Seconds for one image, from the quickest of the steps after the first."""
    with TemporaryDirectory() as scratch:
        file, lines = write_random("sd1", Path(scratch) / "model.safetensors"), []
        for kind in KINDS:
            ours, theirs = (apart(_step, file, kind, plain, steps) for plain in (False, True))
            times = ours["seconds"], theirs["seconds"], theirs["seconds"] / ours["seconds"]
            lines.append([kind, *times, ours["gigabytes"], theirs["gigabytes"]])
    record_table("steps", ["Step", "Seconds", "Plain", "Times faster", "GB", "Plain"], lines)


def _step(file: Path, kind: str, plain: bool, steps: int) -> Row:
    unet, work = (_plain_work if plain else _our_work)(file, kind, steps)
    ends = list[float]()
    if kind == "sampling":
        torch.nn.Module.register_forward_hook(unet, lambda *_: ends.append(now()))
    else:
        register_optimizer_step_post_hook(lambda *_: ends.append(now()))
    work()
    return {"seconds": min(later - earlier for earlier, later in pairwise(ends))}


def _our_work(file: Path, kind: str, steps: int) -> tuple[Any, Callable[[], object]]:
    few = {"steps": steps, "batch": 1}
    changes = {"sampling": few, "inversion": few, "ca": few | {"pictures": 1}, "esd": few | {"bank": 1, "rollout": 1}}
    case = blind_case(file, file.with_name(kind), changes).with_fewer_steps(steps if kind == "sampling" else 1)
    model = case.studio.model
    return model.network, {
        "sampling": lambda: ca.anchors(case),
        "inversion": lambda: find_soft_prompt(
            case.studio, ca.anchors(case), model.word_vector("toy"), case.settings.inversion, Stage(kind)
        ),
        "ablation": lambda: ca.erase(case),
        "esd": lambda: esd.erase(case),
    }[kind]


def _plain_work(file: Path, kind: str, steps: int) -> tuple[Any, Callable[[], object]]:
    plain = plain_loop(file, replace(Recipe(), sampling_steps=steps, batch=1, esd_steps=steps, rollout=1))
    image = torch.rand(1, 3, 512, 512)
    weights = {n: w for n, w in plain.unet.named_parameters() if "attn2.to_k" in n or "attn2.to_v" in n}
    return plain.unet, {
        "sampling": lambda: plain.pipeline("a duck", num_inference_steps=steps, output_type="latent"),
        "inversion": lambda: list(zip(range(steps), plain.inversion(image, "<new>", "toy"), strict=False)),
        "ablation": lambda: plain.train(
            weights, lambda: plain.ablation(plain.unet, image, "duck", ["penguin"]), steps, 1e-5
        ),
        "esd": lambda: plain.esd("penguin"),
    }[kind]


if __name__ == "__main__":
    tyro.cli(main)
