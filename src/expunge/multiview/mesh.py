"""A volume's surface, as a coloured glTF mesh."""

import numpy as np
import torch
import trimesh
from skimage.measure import label, marching_cubes

from ..errors import RunError
from .volume import DISTANCE, Volume

SURFACE = -1.0  # the logit of opacity there
MIN_SHARE = 0.02  # of the largest piece; smaller ones are specks


def make_mesh(volume: Volume, distance: float) -> trimesh.Trimesh:
    """In glTF's axes, y up and the front toward +z, for cameras `distance` away."""
    side = volume.grid.shape[-1]
    axis = torch.linspace(-1, 1, side)
    seen = torch.cartesian_prod(axis, axis, axis).norm(dim=1).view(side, side, side) < 1
    field = np.pad(torch.where(seen, volume.grid[0].cpu(), SURFACE - 1).numpy(), 1, constant_values=SURFACE - 1)
    pieces = label(field > SURFACE)
    if not pieces.any():
        raise RunError("the model's views show no solid object, so there is no mesh")
    sizes = np.bincount(pieces.ravel())
    field[(pieces > 0) & (sizes[pieces] < MIN_SHARE * sizes[1:].max())] = SURFACE - 1
    air = label(field <= SURFACE, connectivity=1)
    field[air > 1] = SURFACE + 1  # no view sees a closed hollow; label 1 starts at the corner, outside
    corners, faces, *_ = marching_cubes(field, SURFACE, gradient_direction="ascent")
    points = torch.from_numpy((corners - 1) * 2 / (side - 1) - 1).float()
    shown = volume.at(points[None].to(volume.grid.device))[1:, 0].sigmoid().T.cpu()
    linear = torch.where(shown > 0.04045, ((shown + 0.055) / 1.055) ** 2.4, shown / 12.92)  # glTF's are not sRGB
    vertices = points[:, [1, 2, 0]] * distance / DISTANCE
    return trimesh.Trimesh(vertices.numpy(), faces, vertex_colors=(255 * linear).round().byte().numpy())
