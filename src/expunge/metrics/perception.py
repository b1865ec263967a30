"""Perceptual features from a novel-view model's own image encoder, which no eraser changes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.novel_view import CLIP_BATCH, NovelView

CELLS = 4  # a side
LAYERS = 4


@torch.no_grad()
def perceive(model: NovelView, images: Tensor) -> Tensor:
    """Unit vectors. As in LPIPS, but unweighted, each place in each of several layers is normalised by itself."""
    features = []
    for part in images.split(CLIP_BATCH):
        states = model.image_encoder(model.clip_pixels(part), output_hidden_states=True).hidden_states
        patches = torch.stack([states[round(index * (len(states) - 1) / (LAYERS - 1))] for index in range(LAYERS)], 1)
        side = int((patches.shape[2] - 1) ** 0.5)
        grids = F.normalize(patches[:, :, 1:], dim=-1).cpu().mT.reshape(len(part), -1, side, side)
        cells = F.adaptive_avg_pool2d(grids, CELLS).unflatten(1, (LAYERS, -1))
        features.append(F.normalize(F.normalize(cells, dim=2).flatten(1)))
    return torch.cat(features)
