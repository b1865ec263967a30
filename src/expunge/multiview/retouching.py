"""Other images of the same view, as they come about when an image is passed around."""

import io

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..inputs.images import to_pillow, to_tensor


def moved(images: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    """Scaled about the centre, then shifted by (x, y) as shares of the side. White fills the gaps."""
    inverse = torch.cat([torch.eye(2).expand(len(images), 2, 2), -2 * shifts[:, :, None]], dim=2)
    grid = F.affine_grid(inverse / scales[:, None, None], list(images.shape), align_corners=False)
    ink = F.grid_sample(255.0 - images, grid, mode="bicubic", align_corners=False)
    return (255 - ink).clamp(0, 255).round().byte()


def recompressed(images: Tensor, qualities: Tensor) -> Tensor:
    decoded = []
    for image, quality in zip(images, qualities.tolist(), strict=True):
        to_pillow(image).save(stream := io.BytesIO(), "JPEG", quality=round(quality))
        decoded.append(Image.open(stream))
    return to_tensor(decoded)


def retouched(images: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Each moved a little, and a third of them recompressed."""
    scales, x, y, qualities = torch.rand(4, len(images), generator=generator)
    images = moved(images, 0.75 + 0.5 * scales, (torch.stack([x, y], dim=1) - 0.5) * 0.2)
    images[::3] = recompressed(images[::3], 20 + 70 * qualities[::3])
    return images
