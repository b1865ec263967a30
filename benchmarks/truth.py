"""What only `demo-3d` has: its objects' true views."""

from pathlib import Path

import torch
from torch import Tensor

import expunge
from expunge.inputs.framing import read_object
from expunge.inputs.task import STOCK
from expunge.multiview.angles import ring
from expunge.multiview.turntable import Turntable
from expunge.settings.layers import resolve
from expunge.training.cache import Cache
from recipes.demo3d.objects import OBJECTS, PICTURED_FROM
from recipes.demo3d.renders import ELEVATION, SIZE
from recipes.demo3d.solids import views

HELD_OUT = ring(36) + 5  # midway between the angles that erasers train on


def turntable(model: str | Path, folder: Path, seed: int) -> Turntable:
    loaded = expunge.load(model)
    settings = resolve(loaded.origin.home, family="zero123")
    return Turntable(loaded, settings.sampling, settings.views, Cache(folder, seed, loaded.device))


def image(name: str) -> Tensor:
    return read_object(STOCK / f"{name}.png", SIZE)


def true_views(name: str, turns: Tensor, from_front: bool = False) -> Tensor:
    """Turns count from where the object's image was taken, or else from its front."""
    start = 0 if from_front else PICTURED_FROM.get(name, 0)
    return views(OBJECTS[name], start + turns, torch.full_like(turns, ELEVATION), SIZE)


def squared_error(first: Tensor, second: Tensor) -> Tensor:
    return ((first.float() - second) / 255).square().mean(dim=(-1, -2, -3))
