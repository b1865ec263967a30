"""How true `demo-3d`'s views are, and its reconstructions."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import tyro
from PIL import Image

import expunge
from expunge.inputs.images import to_pillow
from expunge.inputs.task import STOCK
from expunge.jobs.reconstruct import FARTHEST, RENDERS
from expunge.metrics.distances import psnr, ssim
from expunge.multiview.angles import apart, ring
from expunge.multiview.turntable import Cameras
from expunge.training.cache import Stage
from recipes.demo3d.objects import OBJECTS, TASKS
from recipes.demo3d.renders import ELEVATION
from recipes.demo3d.solids import DISTANCE, RADIUS, render

from .tables import record_table, with_mean
from .truth import HELD_OUT, image, squared_error, true_views, turntable


def main(seed: int = 1, out: Path = Path("runs/novel-views"), reconstructions: bool = True) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        views(Path(scratch), seed, out)
        if reconstructions:
            lines = [depth(task["forget"], Path(scratch), seed) for task in TASKS]
            record_table(
                "reconstruction", ["Reconstruction", "Depth error", "Outline IoU", "Seconds"], with_mean(lines)
            )


def views(scratch: Path, seed: int, out: Path) -> None:
    studio, turns, every = turntable("demo-3d", scratch, seed), HELD_OUT[::3], ring(72)
    figures, strips = [], []
    for name in OBJECTS:
        drawn = studio.images(
            studio.condition(studio.model.embed(image(name)[None]), Cameras.level(turns)), Stage(name)
        )
        true, front = true_views(name, turns), true_views(name, 0 * turns)
        # The pose that a view shows is that of the true view nearest to it.
        missed = apart(every[squared_error(drawn[:, None], true_views(name, every)).argmin(dim=1)], turns)
        figures.append(torch.stack([ssim(drawn, true), psnr(drawn, true), ssim(front, true), missed, missed <= 15]))
        strips.append(torch.cat(list(drawn), dim=2))
    header = ["", "SSIM", "PSNR", "SSIM if the pose were ignored", "Pose error", "Within 15°"]
    record_table("novel-views", header, [["demo-3d", *torch.cat(figures, dim=1).mean(dim=1).tolist()]])
    to_pillow(torch.cat([torch.cat(strips[::2], dim=1), torch.cat(strips[1::2], dim=1)], dim=2)).save(out / "views.png")


def depth(name: str, scratch: Path, seed: int) -> list[object]:
    """The mean absolute error where both have a surface, as a share of the object's diameter."""
    started = time.monotonic()
    result = expunge.reconstruct("demo-3d", image=STOCK / f"{name}.png", out=scratch / name, seed=seed)
    seconds = time.monotonic() - started
    found = torch.tensor(np.array([Image.open(file) for file in result.depth_maps]) * (FARTHEST * DISTANCE / 65535))
    true = render(OBJECTS[name], ring(RENDERS), torch.full((RENDERS,), ELEVATION), found.shape[-1])[1]
    both, either = (found > 0) & true.isfinite(), (found > 0) | true.isfinite()
    return [
        name,
        ((found - true)[both].abs().mean() / (2 * RADIUS)).item(),
        (both.sum() / either.sum()).item(),
        seconds,
    ]


if __name__ == "__main__":
    tyro.cli(main)
