"""Pictures as an image network takes them, and as unit feature vectors."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoModel

from ..models.loading import load_network

BATCH = 32


def prepare(pictures: Tensor, size: int, mean: list[float], std: list[float], device: torch.device) -> Tensor:
    """Resize and normalise without cropping: a concept at the edge of a picture still counts."""
    scaled = F.interpolate(pictures / 255, size=size, mode="bicubic", antialias=True).clamp(0, 1)
    return ((scaled - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]).to(device)


class Features:
    """The pooled output of a DINOv2 encoder."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name = name
        self.device = device
        self.network: Any = load_network(AutoModel, name, trust_remote_code=False, dtype=torch.float32).to(device)

    @torch.no_grad()
    def __call__(self, pictures: Tensor) -> Tensor:
        size = 112 if pictures.shape[-1] <= 112 else 224  # enlarging a small picture further adds only cost
        parts = (
            prepare(part, size, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], self.device)
            for part in pictures.split(BATCH)
        )
        return F.normalize(torch.cat([self.network(part).pooler_output.cpu() for part in parts]))
