"""Images as an image network takes them, and as feature vectors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoModel, ImageProcessingMixin

from ..errors import InputError, first_line
from ..inputs.images import to_pillow
from ..models.loading import load_network
from ..plugins import load_plugin

BATCH = 32
SMALL = 112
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
        options = {"trust_remote_code": False, "dtype": torch.float32}
        # A ViT that was saved as a classifier has no pooler, and its first token serves.
        self.network: Any = load_network(AutoModel, name, optional="pooler.", **options).to(device)
        self.form = Form.of(name, device)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        kind, form = self.network.config.model_type, self.form
        if kind == "dinov2" and images.shape[-1] <= SMALL:  # enlarging a small image further adds only cost
            form = replace(form, size=SMALL)
        encode = getattr(self.network, "get_image_features", self.network)
        outputs = (encode(pixel_values=part) for part in form.batches(images))
        pooled = (each.last_hidden_state[:, 0] if kind == "vit" else each.pooler_output for each in outputs)
        return torch.cat([each.flatten(1).cpu() for each in pooled])


def own_encoder(name: str) -> Encoder:
    """The user's function from a list of Pillow images to a vector for each."""
    function = load_plugin(name)

    def encode(images: Tensor) -> Tensor:
        vectors = torch.stack([torch.as_tensor(each) for each in function(list(map(to_pillow, images)))]).cpu()
        if vectors.ndim != 2 or len(vectors) != len(images) or not vectors.isfinite().all():
            raise InputError(f"{name} must return one finite vector for each image")
        return vectors.float()

    return encode
