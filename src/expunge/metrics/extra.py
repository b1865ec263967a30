"""Inception features and LPIPS, which need the `quality` extra."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..errors import InputError, first_line, needing
from .features import BATCH, Encoder


def inception(device: torch.device) -> Encoder:
    """The 2048 features of published FID figures."""
    with needing("quality"):
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
    try:
        network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"]).to(device)
    except OSError as error:
        raise InputError(f"cannot download Inception: {first_line(error)}") from error
    return lambda images: torch.cat([network(part.to(device))[0].cpu() for part in images.split(BATCH)])


def lpips(device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
    """The distance of each pair, in AlexNet."""
    with needing("quality"):
        from torchmetrics.image import LearnedPerceptualImagePatchSimilarity
    try:
        network = LearnedPerceptualImagePatchSimilarity("alex").net.to(device)
    except OSError as error:
        raise InputError(f"cannot download AlexNet for LPIPS: {first_line(error)}") from error

    @torch.no_grad()
    def distances(first: Tensor, second: Tensor) -> Tensor:
        found: Tensor = network(first.to(device) / 255, second.to(device) / 255, normalize=True)
        return found.flatten().cpu()

    return distances
