"""Fitting a volume to an object's views."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..settings.schema import Reconstruction
from ..training.cache import Stage
from ..training.loop import Step, Tensors, Training
from .angles import ring
from .cameras import rays
from .turntable import Cameras, Turntable
from .volume import DISTANCE, Volume

LEARNING_RATE = 0.3
FIRST_OPACITY = -2.5  # a logit: a fog that the views then carve and harden
INK = 230  # a darker pixel shows the object
SILHOUETTE_WEIGHT, SPREAD_WEIGHT, SMOOTHNESS_WEIGHT = 0.3, 0.1, 3e-3


def reconstruct_from(studio: Turntable, image: Tensor, settings: Reconstruction, side: str) -> Volume:
    """From the views that the model generates of `image`."""
    tilt, elevation = studio.views.tilt, studio.views.elevation
    tilts = [min(max(elevation + each, -89), 89) - elevation for each in (0, tilt, -tilt)]
    cameras = Cameras.rings(ring(settings.views), tilts)
    stage = Stage("reconstruction", f"Reconstructing: {side}", side)
    condition = studio.condition(studio.model.embed(image[None]), cameras)
    views = studio.images(condition, stage.child("views", "views"))
    return fit_volume(studio, views, cameras, settings, stage)


def fit_volume(studio: Turntable, views: Tensor, cameras: Cameras, settings: Reconstruction, stage: Stage) -> Volume:
    # MPS has no gradient for sampling a grid in three dimensions.
    device = studio.model.device if studio.model.device.type == "cuda" else torch.device("cpu")
    every = rays(cameras.turns, studio.views.elevation + cameras.tilts, DISTANCE, views.shape[-1])
    origins, directions = (each.reshape(-1, 3).to(device) for each in every)
    colours = (views / 255).permute(0, 2, 3, 1).reshape(-1, 3).to(device)
    # Pixels on the outline are part object and part background, so only their colour counts.
    inked = (views.amin(dim=1, keepdim=True) < INK).float()
    inside, outside = (1 - F.max_pool2d(each, 3, 1, 1).flatten().to(device) for each in (1 - inked, inked))

    def loss(tensors: Tensors, step: Step) -> Tensor:
        grid, rows = tensors["grid"], torch.randint(len(colours), (settings.rays,), generator=step.generator).to(device)
        offsets = torch.rand(settings.rays, 1, generator=step.generator).to(device)
        traced = Volume(grid).trace(origins[rows], directions[rows], offsets)
        # Generated views disagree a little, and an absolute error lets the majority win.
        error = F.smooth_l1_loss(traced.colours, colours[rows], beta=0.05)
        silhouette = (inside[rows] * (1 - traced.opacity) + outside[rows] * traced.opacity).mean()
        roughness = torch.stack([grid.diff(dim=axis).square().mean() for axis in (1, 2, 3)]).sum()
        return (
            error
            + SILHOUETTE_WEIGHT * silhouette
            + SPREAD_WEIGHT * traced.spread.mean()
            + SMOOTHNESS_WEIGHT * roughness
        )

    grid = torch.zeros(4, *[settings.resolution] * 3, device=device)
    grid[0] = FIRST_OPACITY
    training = Training(
        studio.model,
        {"grid": grid},
        loss,
        steps=settings.steps,
        learning_rate=LEARNING_RATE,
        cache=studio.cache,
        stage=stage,
        anneal=True,
    )
    return Volume(training.finish()["grid"])
