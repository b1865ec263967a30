"""A style descriptor: the mean and spread of each channel in a convolutional network (Li et al., 2017).

They say which textures and colours an image has, and not where, so the subject counts for little.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .features import Features

NETWORK = "microsoft/resnet-50"
STAGES = 4  # the stem and the first three stages; the last sees whole objects


class StyleFeatures(Features):
    def __init__(self, device: torch.device) -> None:
        super().__init__(NETWORK, device)

    def vectors(self, pixels: Tensor) -> Tensor:
        stages = self.network(pixels, output_hidden_states=True).hidden_states[:STAGES]
        moments = (moment for each in stages for moment in torch.std_mean(each.float(), dim=(2, 3)))
        return torch.cat([F.normalize(each) for each in moments], dim=1)
