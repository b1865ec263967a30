"""Which prompts a model finds nearest to some images: those under which it denoises them best."""

from collections.abc import Mapping
from itertools import batched

import torch
from torch import Tensor

from ..inputs.prompts import cycle
from ..models.denoiser import autocast
from ..models.text_to_image import TextToImage
from ..progress import track
from .distillation import distances
from .loop import Step

PASSES = 12  # a prompt
FIRST_PASSES, SHORTLIST = 2, 160  # of more prompts than that, the nearest are first picked with fewer passes
TIMES = (0.5, 0.9)  # as shares; under less noise, the prompt hardly matters


def resemblance(model: TextToImage, latents: Tensor, prompts: Mapping[str, str]) -> dict[str, float]:
    """For the prompts' keys, nearest first: 1 for the nearest and 0 for the median. Far ones may be left out."""
    names = list(prompts)
    if len(names) > SHORTLIST:
        rough = _errors(model, latents, list(prompts.values()), FIRST_PASSES)
        names = [names[row] for row in rough.argsort()[:SHORTLIST]]
    errors = _errors(model, latents, [prompts[name] for name in names], PASSES)
    gains = errors.median() - errors
    nearness = (gains / gains.max().clamp(min=1e-9)).tolist()
    return dict(sorted(zip(names, nearness, strict=True), key=lambda pair: -pair[1]))


def passes(prompts: int) -> int:
    return PASSES * min(prompts, SHORTLIST) + (FIRST_PASSES * prompts if prompts > SHORTLIST else 0)


@torch.no_grad()
@autocast()
def _errors(model: TextToImage, latents: Tensor, prompts: list[str], count: int) -> Tensor:
    """Every prompt meets the same images and noise."""
    clean = latents[cycle(range(len(latents)), count)]
    noise, _ = Step.seeded(0, "resemblance").noise(model, count)
    times = (TIMES[0] + (TIMES[1] - TIMES[0]) * (torch.arange(count) + 0.5) / count).to(model.device)
    noisy, errors = model.add_noise(clean, noise, times), []
    for part in track(list(batched(prompts, max(1, min(model.pass_size, 64) // count))), "Looking for look-alikes"):
        rows = torch.arange(len(part) * count)
        condition = model.condition(part)[rows // count]
        for each in model.passes(len(rows)):
            images = rows[each] % count
            errors.append(distances(model.estimate(noisy[images], times[images], condition[each]), clean[images]))
    return torch.cat(errors).view(-1, count).mean(dim=1).cpu()
