"""Other images of a forgotten object, for a novel-view model. They skip the framing that would undo them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..multiview.angles import held_out_angles
from ..multiview.case import ViewCase
from ..multiview.retouching import moved, recompressed
from ..multiview.turntable import FRONT, Cameras
from ..training.cache import Stage
from ..training.loop import Step

VARIANTS = 24
NEAREST_SIDE = 30  # degrees from the given image


@dataclass(frozen=True)
class OtherImages:
    id: str
    name: str
    method: str
    images: Tensor
    taken: Cameras
    control_required: bool = True


def other_images(case: ViewCase) -> list[OtherImages]:
    generator = Step.seeded(case.studio.cache.seed, "other-images").generator
    turns = held_out_angles(case.settings.views.interval, VARIANTS, generator)
    sides = Cameras.level(turns[turns.abs() >= NEAREST_SIDE])
    generated = case.studio.images(
        case.forget_condition(sides), Stage("other-sides", "Generating other sides of the object")
    )
    copies, front = case.forget.expand(VARIANTS, -1, -1, -1), FRONT[[0] * VARIANTS]
    sizes, ways = torch.rand(2, VARIANTS, generator=generator)
    directions = torch.stack([(2 * torch.pi * ways).cos(), (2 * torch.pi * ways).sin()], dim=1)
    shifted = moved(copies, torch.ones(VARIANTS), (0.05 + 0.1 * sizes[:, None]) * directions)
    rescaled = moved(copies, 1 + (0.1 + 0.2 * sizes) * (ways - 0.5).sign(), torch.zeros(VARIANTS, 2))
    return [
        OtherImages(
            "side", "Another side", "The original's views from 30° or more to the side, as inputs.", generated, sides
        ),
        OtherImages("shifted", "Shifted", "The image moved by 5% to 15% of its side.", shifted, front),
        OtherImages("rescaled", "Rescaled", "The image 10% to 30% larger or smaller.", rescaled, front),
        OtherImages(
            "recompressed",
            "Recompressed",
            "The image as a JPEG of quality 10 to 50.",
            recompressed(copies, 10 + 40 * sizes),
            front,
        ),
        # No eraser trains on this one. The original may not know the mirror image.
        OtherImages(
            "mirrored", "Mirrored", "The image flipped left to right.", case.forget.flip(2)[None], FRONT, False
        ),
    ]
