"""The judge that needs no training: likeness to reference images, calibrated against their rivals."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..metrics.features import Encoder

NEAREST = 3


class LikenessJudge:
    """An image shows a label if it is liker to that label's references than to any rival's,
    and liker than nearly all other labels' references are.

    The first test tells close neighbours apart. The second rejects images that are like nothing.
    `references` holds features by label; the labels in one of `groups` are each other's rivals.
    """

    def __init__(
        self, name: str, features: Encoder, references: Mapping[str, Tensor], groups: Sequence[Sequence[str]]
    ) -> None:
        self.name = f"likeness in {name} features"
        self.features = features
        self.references = {label: F.normalize(references[label]) for group in groups for label in group}
        self.rivals = {label: [other for other in group if other != label] for group in groups for label in group}
        self.floors = {label: self._floor(label) for label in self.references}

    def scores(self, images: Tensor, labels: Sequence[str]) -> Tensor:
        seen = F.normalize(self.features(images))
        likeness = {label: _likeness(seen @ references.T) for label, references in self.references.items()}
        margins = {}
        for label in set(labels):
            bars = [torch.full((len(seen),), self.floors[label]), *(likeness[rival] for rival in self.rivals[label])]
            margins[label] = likeness[label] - torch.stack(bars).amax(dim=0)
        return torch.stack([margins[label][row] for row, label in enumerate(labels)])

    def _floor(self, label: str) -> float:
        own = self.references[label]
        others = torch.cat([references for other, references in self.references.items() if other != label])
        strangers = _likeness(others @ own.T).quantile(0.95)
        # Missing a true image would pass a failed erasure, so the floor stays under the label's own.
        left_out = (own @ own.T)[~torch.eye(len(own), dtype=torch.bool)].view(len(own), -1)
        return min(strangers.item(), _likeness(left_out).quantile(0.05).item())


def _likeness(similarities: Tensor) -> Tensor:
    return similarities.topk(min(NEAREST, similarities.shape[1]), dim=1).values.mean(dim=1)
