"""How far images, or sets of them, lie from each other."""

from dataclasses import dataclass

import torch
from skimage.metrics import structural_similarity
from torch import Tensor

from ..records.report import Likeness

MAX_PSNR = 100.0  # for equal images


@dataclass(frozen=True)
class Embedded:
    """Images, and their unit feature vectors."""

    images: Tensor
    features: Tensor

    def __getitem__(self, rows: Tensor | list[int]) -> "Embedded":
        return Embedded(self.images[rows], self.features[rows])


def likeness(first: Embedded, second: Embedded) -> Likeness:
    """Means over the pairs, and the distance between the sets."""
    paired = ssim(first.images, second.images), psnr(first.images, second.images), perceptual(first, second)
    similarity, ratio, distance = (values.mean().item() for values in paired)
    return Likeness(similarity, ratio, distance, frechet(first.features, second.features))


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """With the Gaussian window of Wang et al. (2004)."""
    options = {"channel_axis": 0, "gaussian_weights": True, "use_sample_covariance": False}
    pairs = zip(first.numpy(), second.numpy(), strict=True)
    return torch.tensor([float(structural_similarity(*pair, **options)) for pair in pairs])


def psnr(first: Tensor, second: Tensor) -> Tensor:
    error = ((first.float() - second) / 255).square().flatten(1).mean(dim=1)
    return (-10 * error.log10()).clamp(max=MAX_PSNR)


def perceptual(first: Embedded, second: Embedded) -> Tensor:
    return 1 - (first.features * second.features).sum(dim=1)


def nearest(features: Tensor, others: Tensor) -> Tensor:
    """The perceptual distance of each to the nearest of `others`."""
    return 1 - (features @ others.T).amax(dim=1)


def frechet(first: Tensor, second: Tensor) -> float:
    """The trace of the covariances' root is a nuclear norm of the samples, so no covariance is formed."""
    a, b = ((each - each.mean(dim=0)).double() / max(len(each) - 1, 1) ** 0.5 for each in (first, second))
    # With more samples than features, a triangular factor has the same covariance and is smaller.
    a, b = (torch.linalg.qr(each, "r").R if len(each) > each.shape[1] else each for each in (a, b))
    shift = (first.mean(dim=0) - second.mean(dim=0)).square().sum()
    return max(0.0, float(shift + a.square().sum() + b.square().sum() - 2 * torch.linalg.svdvals(a @ b.T).sum()))


def kernel_distance(first: Tensor, second: Tensor) -> float:
    """KID: the unbiased squared MMD under a cubic kernel, over the whole sets."""

    def mean(a: Tensor, b: Tensor, same: bool) -> float:
        total = sum(((part @ b.T / a.shape[1] + 1) ** 3).sum().item() for part in a.split(1000))
        own = ((a.square().sum(dim=1) / a.shape[1] + 1) ** 3).sum().item() if same else 0
        return float(total - own) / (len(a) * (len(b) - same))

    first, second = first.double(), second.double()
    return mean(first, first, True) + mean(second, second, True) - 2 * mean(first, second, False)
