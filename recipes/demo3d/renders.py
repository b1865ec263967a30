"""What the model learns from: true views as targets, and framed or retouched ones as inputs."""

from dataclasses import astuple, dataclass
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from expunge.files import atomically
from expunge.inputs.framing import framed
from expunge.inputs.images import to_pillow

from .objects import NEUTRAL, OBJECTS, PICTURED_FROM
from .solids import render, shrunk

SIZE = 32
ELEVATION, MAX_ELEVATION = 15.0, 35.0  # of the bundled pictures; and the highest that is trained, from 0
KNOWN = OBJECTS | {"neutral": NEUTRAL}
TARGETS, FRAMED = 240, 60  # of each object


@dataclass(frozen=True)
class Renders:
    """Each is (objects, views, ...)."""

    pictures: Tensor
    azimuths: Tensor
    elevations: Tensor


def portrait(name: str, azimuth: float, elevation: float = ELEVATION, size: int = 128) -> Image.Image:
    return to_pillow(render(KNOWN[name], torch.tensor([azimuth]), torch.tensor([elevation]), size)[0][0])


def targets_and_inputs(stored: Path) -> tuple[Renders, Renders]:
    if not stored.exists():
        parts = zip(*map(_draw, KNOWN), strict=True)
        with atomically(stored) as scratch, scratch.open("wb") as stream:
            torch.save([list(map(torch.stack, zip(*map(astuple, each), strict=True))) for each in parts], stream)
    targets, inputs = torch.load(stored, weights_only=True)
    return Renders(*targets), Renders(*inputs)


def _draw(name: str) -> tuple[Renders, Renders]:
    front = PICTURED_FROM.get(name, 0)
    azimuths, elevations = front + torch.linspace(-180, 180, TARGETS), MAX_ELEVATION * torch.rand(TARGETS)
    parts = zip(azimuths.split(16), elevations.split(16), strict=True)
    targets = Renders(torch.cat([shrunk(render(KNOWN[name], *at, 96)[0], SIZE) for at in parts]), azimuths, elevations)

    # Inputs must tell the object from its twin. Pictures from the front, as users take them, come up most.
    rows = torch.linspace(*((30, TARGETS - 31) if name in PICTURED_FROM else (0, TARGETS - 1)), TARGETS).long()
    turns = torch.cat([azimuths[rows[::8]], front + 3 * torch.randn(FRAMED // 2)])
    heights = ELEVATION + 3 * torch.randn(FRAMED)
    cut = [framed(portrait(name, *at, 96), SIZE, name) for at in zip(turns.tolist(), heights.tolist(), strict=True)]
    pictures = torch.cat([targets.pictures[rows], torch.stack(cut)])
    return targets, Renders(pictures, torch.cat([azimuths[rows], turns]), torch.cat([elevations[rows], heights]))
