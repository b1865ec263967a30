"""Training pictures: an emoji, moved about, on a backdrop or under a style."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from .catalogue import SCENES, STYLES, SUBJECTS

FONT = Path("/usr/share/fonts/truetype/noto/NotoColorEmoji.ttf")  # where Debian puts it
SIZE = 32
SPRITE = 96
PLAIN = -1


@dataclass
class Batch:
    pictures: Tensor  # (n, 3, SIZE, SIZE) in [0, 1]
    subjects: Tensor  # indices past SUBJECTS are emoji outside the catalogue
    scenes: Tensor
    styles: Tensor  # PLAIN, or an index into STYLES


class Studio:
    """Draws random pictures of the catalogue's emoji, and of any others."""

    def __init__(self, font_file: Path) -> None:
        font = ImageFont.truetype(font_file, 109)  # the only size that the bitmap font holds
        ours = [entry.emoji for entry in SUBJECTS]
        blocks = (*range(0x1F300, 0x1F460), *range(0x1F490, 0x1F6C0), *range(0x1F940, 0x1F9AF))
        others = [chr(code) for code in blocks if chr(code) not in ours]
        sprites = (_sprite(font, emoji) for emoji in ours + others)
        self.sprites = torch.stack([sprite for sprite in sprites if sprite is not None])

    def any_subjects(self, count: int, strangers: float) -> Tensor:
        """Random subjects, a share of them from outside the catalogue."""
        ours = torch.randint(len(SUBJECTS), (count,))
        others = torch.randint(len(SUBJECTS), len(self.sprites), (count,))
        return torch.where(torch.rand(count) < strangers, others, ours)

    def draw(self, subjects: Tensor, styled: float = 0.32) -> Batch:
        count = len(subjects)
        scenes = torch.randint(len(SCENES), (count,))
        styles = torch.where(torch.rand(count) < styled, torch.randint(len(STYLES), (count,)), PLAIN)
        colour, alpha = _place(self.sprites[subjects]).split([3, 1], dim=1)
        pictures = colour + (1 - alpha) * _backdrops(scenes)
        for index, style in enumerate(STYLES):
            chosen = styles == index
            if chosen.any():
                pictures[chosen] = _treat(style.name, colour[chosen], alpha[chosen])
        return Batch(pictures.clamp(0, 1), subjects, scenes, styles)


def blur(pictures: Tensor, sigma: float) -> Tensor:
    offsets = torch.arange(pictures.shape[-1])
    weights = (-((offsets[:, None] - offsets) ** 2) / (2 * sigma**2)).softmax(dim=1)
    return weights @ pictures @ weights.T


def _sprite(font: ImageFont.FreeTypeFont, emoji: str) -> Tensor | None:
    """The emoji, centred, with premultiplied alpha; None where the font lacks it."""
    canvas = Image.new("RGBA", (136, 136))
    ImageDraw.Draw(canvas).text((0, 4), emoji, font=font, embedded_color=True)
    if canvas.getbbox() is None:
        return None
    # Drawing on a clear canvas has already premultiplied, so each band is resized alone.
    bands = [band.resize((SPRITE, SPRITE), Image.Resampling.LANCZOS) for band in canvas.split()]
    return torch.from_numpy(np.stack(bands)).float() / 255


def _place(sprites: Tensor) -> Tensor:
    count = len(sprites)
    angle = torch.empty(count).uniform_(-0.17, 0.17)
    zoom = 1 / torch.empty(count).uniform_(0.9, 1.06)
    x, y = torch.empty(2, count).uniform_(-0.08, 0.08)
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    theta = torch.stack([cos, -sin, x, sin, cos, y], dim=1).view(count, 2, 3)
    grid = F.affine_grid(theta, [count, 4, 2 * SIZE, 2 * SIZE], align_corners=False)
    return F.avg_pool2d(F.grid_sample(sprites, grid, align_corners=False), 2)


def _backdrops(scenes: Tensor) -> Tensor:
    colours = torch.tensor([scene[1:] for scene in SCENES])[scenes] / 255
    colours = colours + 0.02 * torch.randn(len(scenes), 1, 3)
    top, horizon, ground = colours[..., None, None].unbind(1)
    height = torch.linspace(0, 1, SIZE)[:, None] / torch.empty(len(scenes), 1, 1, 1).uniform_(0.62, 0.78)
    sky = top.lerp(horizon, height.clamp(max=1))
    return sky.lerp(ground, ((height - 1) * 40).sigmoid())


def _treat(style: str, colour: Tensor, alpha: Tensor) -> Tensor:
    def ink(*rgb: int) -> Tensor:
        return torch.tensor(rgb).view(1, 3, 1, 1) / 255

    light = (colour * ink(76, 150, 29)).sum(dim=1, keepdim=True)
    on_paper = light + 1 - alpha
    outline = (2.6 * (alpha - blur(alpha, 1.0)).abs()).clamp(max=1)
    lines = (5 * (blur(on_paper, 1.2) - on_paper)).clamp(0, 1).maximum(outline * alpha)
    if style == "sketch":
        return ink(248, 247, 243) * (0.45 + 0.55 * on_paper) * (1 - 0.75 * lines)
    if style == "neon":
        glow = ink(255, 40, 200) * (0.8 * outline + 1.1 * blur(outline, 1.5))
        return ink(10, 4, 24) + glow + ink(20, 235, 245) * light**1.5 * (1 - lines)
    if style == "blueprint":
        return ink(22, 68, 160).lerp(ink(240, 248, 255), (0.9 * lines + 0.45 * (1 - on_paper)).clamp(0, 1))
    radius = torch.linspace(-1, 1, SIZE) ** 2
    vignette = 1 - 0.2 * (radius[:, None] + radius)
    return ink(50, 25, 8).lerp(ink(245, 212, 160), on_paper**1.3 * vignette)
