"""Cameras on a sphere, which look at its centre.

z is up, and the front is +x. Azimuth turns toward +y, which is to the right as seen from the front. Angles are degrees.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

FIELD_OF_VIEW = 49.1  # of the renders that Zero123 learnt from


def rays(azimuths: Tensor, elevations: Tensor, distance: float, size: int) -> tuple[Tensor, Tensor]:
    """The origin and unit direction of each pixel's ray, both (views, size, size, 3)."""
    turn, tilt = azimuths.float().deg2rad(), elevations.float().deg2rad()
    back = torch.stack([tilt.cos() * turn.cos(), tilt.cos() * turn.sin(), tilt.sin()], dim=1)
    right = torch.stack([-turn.sin(), turn.cos(), torch.zeros_like(turn)], dim=1)
    down = torch.linalg.cross(right, back)
    offsets = ((torch.arange(size) + 0.5) * 2 / size - 1) * math.tan(math.radians(FIELD_OF_VIEW / 2))
    back, right, down = (axis[:, None, None] for axis in (back, right, down))
    directions = F.normalize(offsets[:, None] * right + offsets[:, None, None] * down - back, dim=-1)
    return (distance * back).expand_as(directions), directions


def reach(distance: float) -> float:
    """The radius of the ball that every camera sees whole."""
    return distance * math.sin(math.radians(FIELD_OF_VIEW / 2))
