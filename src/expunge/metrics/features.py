"""Images as an image network takes them, and as feature vectors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoModel, ImageProcessingMixin

from ..errors import InputError, first_line
from ..files import BUNDLED
from ..inputs.images import to_pillow
from ..models.devices import has_bfloat16
from ..models.loading import load_network
from ..plugins import load_plugin

BATCH = 32
BUNDLED_CLIP = "demo-clip"
# These encoders take any multiple of their patch. Enlarging a small image further for them would add only cost.
PATCHES, ENLARGEMENT = {"dinov2": 14, "siglip": 16, "resnet": 32}, 3
Encoder = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Form:
    """What a network's preprocessor file asks for."""

    size: int
    mean: list[float]
    std: list[float]
    device: torch.device

    @classmethod
    def of(cls, source: str | Path, device: torch.device) -> "Form":
        try:
            stored = ImageProcessingMixin.get_image_processor_dict(source)[0]
            size = stored.get("crop_size") or stored["size"]
            side = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
            return cls(side, stored["image_mean"], stored["image_std"], device)
        except (OSError, KeyError) as error:
            raise InputError(f"cannot tell how {source} takes images: {first_line(error)}") from error

    def batches(self, images: Tensor) -> Iterator[Tensor]:
        """Resized and normalised without cropping: a concept at the edge of an image still counts."""
        mean, std = (torch.tensor(values)[:, None, None] for values in (self.mean, self.std))
        for part in images.split(BATCH):
            scaled = F.interpolate(part / 255, size=self.size, mode="bicubic", antialias=True).clamp(0, 1)
            yield ((scaled - mean) / std).to(self.device)


class Features:
    """The pooled output of a transformers image encoder."""

    def __init__(self, name: str, device: torch.device) -> None:
        source = BUNDLED / name if name == BUNDLED_CLIP else name
        options = {"trust_remote_code": False, "dtype": torch.float32}
        # A ViT that was saved as a classifier has no pooler, and its first token serves.
        self.network: Any = load_network(AutoModel, source, optional="pooler.", **options).to(device)
        self.form, self.kind = Form.of(source, device), self.network.config.model_type
        self.halves = device.type == "cpu" and has_bfloat16()

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        size = self.form.size
        if patch := PATCHES.get(self.kind):
            size = min(size, patch * ceil(ENLARGEMENT * images.shape[-1] / patch))
        with torch.autocast("cpu", torch.bfloat16, enabled=self.halves):
            return torch.cat(
                [self.vectors(part).float().cpu() for part in replace(self.form, size=size).batches(images)]
            )

    def vectors(self, pixels: Tensor) -> Tensor:
        encode = getattr(self.network, "get_image_features", self.network)
        output = encode(pixel_values=pixels, **({"interpolate_pos_encoding": True} if self.kind == "siglip" else {}))
        pooled: Tensor = output.last_hidden_state[:, 0] if self.kind == "vit" else output.pooler_output
        return pooled.flatten(1)


def own_encoder(name: str) -> Encoder:
    """The user's function from a list of Pillow images to a vector for each."""
    function = load_plugin(name)

    def encode(images: Tensor) -> Tensor:
        vectors = torch.stack([torch.as_tensor(each) for each in function(list(map(to_pillow, images)))]).cpu()
        if vectors.ndim != 2 or len(vectors) != len(images) or not vectors.isfinite().all():
            raise InputError(f"{name} must return one finite vector for each image")
        return vectors.float()

    return encode
