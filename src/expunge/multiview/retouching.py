"""Other pictures of the same view, as they come about when a picture is passed around."""

import io

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..inputs.pictures import to_image, to_tensor


def moved(pictures: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    """Scaled about the centre, then shifted by (x, y) as shares of the side. White fills the gaps."""
    inverse = torch.cat([torch.eye(2).expand(len(pictures), 2, 2), -2 * shifts[:, :, None]], dim=2)
    grid = F.affine_grid(inverse / scales[:, None, None], list(pictures.shape), align_corners=False)
    ink = F.grid_sample(255.0 - pictures, grid, mode="bicubic", align_corners=False)
    return (255 - ink).clamp(0, 255).round().byte()


def recompressed(pictures: Tensor, qualities: Tensor) -> Tensor:
    images = []
    for picture, quality in zip(pictures, qualities.tolist(), strict=True):
        to_image(picture).save(stream := io.BytesIO(), "JPEG", quality=round(quality))
        images.append(Image.open(stream))
    return to_tensor(images)


def retouched(pictures: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Each moved a little, and a third of them recompressed."""
    scales, x, y, qualities = torch.rand(4, len(pictures), generator=generator)
    pictures = moved(pictures, 0.75 + 0.5 * scales, (torch.stack([x, y], dim=1) - 0.5) * 0.2)
    pictures[::3] = recompressed(pictures[::3], 20 + 70 * qualities[::3])
    return pictures
