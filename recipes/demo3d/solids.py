"""Solids, and a ray caster that gives their true views and depth."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from PIL import ImageColor
from torch import Tensor

from expunge.multiview.cameras import rays

Point = tuple[float, float, float]
DISTANCE = 1.5
RADIUS = 0.6  # every object is scaled to fit a ball that the cameras see whole
# The light turns with the object, so that a point has one colour in every view.
LIGHT = F.normalize(torch.tensor([0.5, -0.35, 0.8]), dim=0)


@dataclass(frozen=True)
class Solid:
    """A unit shape, stretched along the columns of `axes`."""

    shape: str
    colour: str
    centre: Tensor
    axes: Tensor


def ball(colour: str, centre: Point, radius: float | Point) -> Solid:
    return Solid("ball", colour, torch.tensor(centre).float(), torch.diag(torch.ones(3) * torch.tensor(radius)))


def box(colour: str, centre: Point, half: Point) -> Solid:
    return Solid("box", colour, torch.tensor(centre).float(), torch.diag(torch.tensor(half).float()))


def rod(colour: str, start: Point, end: Point, radius: float, shape: str = "rod") -> Solid:
    first, last = torch.tensor(start).float(), torch.tensor(end).float()
    along = (last - first) / 2
    across = torch.linalg.svd(along[None]).Vh[1:] * radius
    return Solid(shape, colour, first + along, torch.stack([*across, along], dim=1))


def cone(colour: str, base: Point, tip: Point, radius: float) -> Solid:
    return rod(colour, base, tip, radius, "cone")


def render(solids: Sequence[Solid], azimuths: Tensor, elevations: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """RGBA pictures, and each pixel's distance from the camera, which is infinite for the background."""
    middle, scale = _bounds(solids)
    origins, directions = rays(azimuths, elevations, DISTANCE, size)
    origins, directions = origins[:, 0, 0] * scale + middle, directions.flatten(1, 2).mT * scale
    depth = torch.full_like(directions[:, 0], torch.inf)
    colours = torch.full_like(directions, 255)
    for solid in solids:
        inverse = solid.axes.inverse()
        start, way = ((origins - solid.centre) @ inverse.T)[:, :, None], inverse @ directions
        entry = _entry(solid.shape, start, way)
        view, pixel = (entry < depth).nonzero(as_tuple=True)
        depth[view, pixel] = entry[view, pixel]
        points = start[view, :, 0] + entry[view, pixel, None] * way[view, :, pixel]
        shade = 0.72 + 0.28 * F.normalize(_normals(solid.shape, points) @ inverse) @ LIGHT
        colours[view, :, pixel] = shade[:, None] * torch.tensor(ImageColor.getrgb(solid.colour))
    pictures = torch.cat([colours, 255 * depth.isfinite()[:, None]], dim=1)
    return pictures.round().byte().unflatten(2, (size, size)), depth.unflatten(1, (size, size))


def views(solids: Sequence[Solid], azimuths: Tensor, elevations: Tensor, size: int) -> Tensor:
    """On white, and smoothed."""
    return shrunk(render(solids, azimuths, elevations, 3 * size)[0], size)


def shrunk(pictures: Tensor, size: int) -> Tensor:
    return F.adaptive_avg_pool2d(pictures[:, :3].float(), size).round().byte()


def _entry(shape: str, start: Tensor, way: Tensor) -> Tensor:
    """Where each ray enters the unit shape, or infinity."""
    slabs = {"ball": slice(0), "box": slice(3), "rod": slice(2, 3), "cone": slice(2, 3)}[shape]
    near, far = torch.zeros_like(way[:, 0]), torch.full_like(way[:, 0], torch.inf)
    for origin, step in zip(start[:, slabs].unbind(1), way[:, slabs].unbind(1), strict=True):
        first, second = (-1 - origin) / step, (1 - origin) / step
        near, far = near.maximum(first.minimum(second)), far.minimum(first.maximum(second))
    if shape != "box":
        # The curved surface is x² + y² + k z² = r, where a cone's z counts from its tip.
        k, r, tip = {"ball": (1.0, 1, 0.0), "rod": (0.0, 1, 0.0), "cone": (-0.25, 0, 1.0)}[shape]
        form, start = torch.tensor([1, 1, k])[:, None], start - torch.tensor([0, 0, tip])[:, None]
        a, b, c = (form * way * way).sum(1), (form * start * way).sum(1), (form * start * start).sum(1) - r
        root = (b * b - a * c).sqrt()
        enters, leaves = (-b - root) / a, (-b + root) / a
        # A ray steeper than a cone's side crosses it only once below the tip.
        near = torch.where((a < 0) & (way[:, 2] > 0), near, near.maximum(enters))
        far = torch.where((a < 0) & (way[:, 2] < 0), far, far.minimum(leaves))
    return torch.where(near < far, near, torch.inf)


def _normals(shape: str, points: Tensor) -> Tensor:
    flat = points * (points.abs() > 0.9999)
    if shape in ("ball", "box"):
        return points if shape == "ball" else flat
    x, y, z = points.unbind(1)
    side = torch.stack([x, y, (1 - z) / 4 if shape == "cone" else 0 * z], dim=1)
    return torch.where(flat[:, 2:] != 0, flat * torch.tensor([0, 0, 1]), side)


def _bounds(solids: Sequence[Solid]) -> tuple[Tensor, float]:
    """The middle of the object's surface points, and the scale from the cameras' space to its own."""
    corners = torch.cartesian_prod(*[torch.linspace(-1, 1, 4)] * 3)
    rim = torch.cat([F.normalize(corners[:, :2]), corners[:, 2:]], dim=1)
    pointed = rim * torch.cat([(1 - rim[:, 2:]).expand(-1, 2) / 2, torch.ones(len(rim), 1)], dim=1)
    unit = {"ball": F.normalize(torch.cat([corners, torch.eye(3), -torch.eye(3)])), "box": corners, "rod": rim}
    points = torch.cat([unit.get(solid.shape, pointed) @ solid.axes.T + solid.centre for solid in solids])
    middle = (points.amin(dim=0) + points.amax(dim=0)) / 2
    return middle, (points - middle).norm(dim=1).max().item() / RADIUS
