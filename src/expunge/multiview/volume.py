"""A grid of density and colour round the object, and its volume rendering."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .cameras import rays, reach

DISTANCE = 1 / reach(1.0)  # of the cameras, when the grid spans the ball of radius 1 that they all see
RAYS_A_PASS = 4096


@dataclass(frozen=True)
class Traced:
    """For each ray. Colours are on white, and `spread` is how far apart the things that it met lie."""

    colours: Tensor
    opacity: Tensor
    depth: Tensor
    spread: Tensor


@dataclass(frozen=True)
class Renders:
    images: Tensor
    depth: Tensor  # from the camera along each ray, as a share of its distance from the centre; 0 for background

    def shaded(self) -> Tensor:
        """Depth as images: the nearer, the lighter."""
        nearness = (0.35 + (1 - self.depth) * DISTANCE * 0.65).clamp(0.1, 1) * (self.depth > 0)
        return (255 * nearness).round().byte()[:, None].expand(-1, 3, -1, -1)


@dataclass(frozen=True)
class Volume:
    """`grid` is (4, x, y, z): the logits of a voxel's opacity, then of its colour."""

    grid: Tensor

    def at(self, points: Tensor) -> Tensor:
        """Opacity and colour logits at points (rays, samples, 3), as (4, rays, samples)."""
        return F.grid_sample(self.grid[None], points.flip(-1)[None, None], padding_mode="border", align_corners=True)[
            0, :, 0
        ]

    def trace(self, origins: Tensor, directions: Tensor, offsets: Tensor | float = 0.5) -> Traced:
        count = self.grid.shape[-1]
        depths = DISTANCE - 1 + 2 * (torch.arange(count, device=origins.device) + offsets) / count
        points = origins[:, None] + depths[..., None] * directions[:, None]
        values = self.at(points)
        thickness = F.softplus(values[0]) * (points.square().sum(dim=-1) < 1)
        weights = (thickness - thickness.cumsum(dim=1)).exp() * (1 - (-thickness).exp())
        opacity = weights.sum(dim=1)
        depth = (weights * depths).sum(dim=1) / opacity.clamp(min=1e-6)
        colours = (weights * values[1:].sigmoid()).sum(dim=2).T + (1 - opacity)[:, None]
        return Traced(colours, opacity, depth, (weights * (depths - depth[:, None].detach()).abs()).sum(dim=1))

    @torch.no_grad()
    def photograph(self, turns: Tensor, elevation: float, size: int) -> Renders:
        every = rays(turns, torch.full_like(turns, elevation), DISTANCE, size)
        parts = zip(*(each.reshape(-1, 3).to(self.grid.device).split(RAYS_A_PASS) for each in every), strict=True)
        traced = [self.trace(*part) for part in parts]
        colours = torch.cat([part.colours for part in traced]).view(len(turns), size, size, 3).permute(0, 3, 1, 2)
        depth = torch.cat([part.depth / DISTANCE * (part.opacity > 0.5) for part in traced])
        return Renders((255 * colours).clamp(0, 255).round().byte().cpu(), depth.view(len(turns), size, size).cpu())
