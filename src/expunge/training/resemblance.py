"""Which names a model finds nearest to some images: those under which it denoises them best."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..inputs.prompts import cycle, fill
from ..models.denoiser import autocast
from ..models.text_to_image import TextToImage
from ..progress import track
from .loop import Step

PASSES = 12  # a name
TIMES = (0.5, 0.9)  # as shares; under less noise, the name hardly matters


@torch.no_grad()
@autocast()
def resemblance(model: TextToImage, latents: Tensor, caption: str, names: Sequence[str]) -> dict[str, float]:
    """1 for the nearest name and 0 for the median one. Every name meets the same images and noise."""
    clean = latents[cycle(range(len(latents)), PASSES)]
    noise, _ = Step.seeded(0, "resemblance").noise(model, PASSES)
    times = torch.linspace(*TIMES, PASSES).to(model.device)
    noisy = model.add_noise(clean, noise, times)
    errors = []
    for name in track(names, "Looking for look-alikes"):
        condition = model.condition(fill([caption], name))
        estimates = [model.estimate(noisy[rows], times[rows], condition) for rows in model.passes(PASSES)]
        errors.append(F.mse_loss(torch.cat(estimates), clean))
    gains = torch.stack(errors).median() - torch.stack(errors)
    return dict(zip(names, (gains / gains.max().clamp(min=1e-9)).tolist(), strict=True))
