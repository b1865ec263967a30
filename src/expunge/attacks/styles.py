"""The styles in which to invert a concept: those that look least like its plain images, and least like each other."""

from math import ceil

import torch

from ..inputs import variations
from ..inputs.prompts import cycle
from ..inputs.variations import Variation
from ..training.cache import Stage
from ..training.case import Case
from ..training.diversity import farthest
from ..training.studio import LatentDataset

SAMPLES = 4  # of each style, to see how it looks


def distinct_styles(case: Case, count: int) -> list[tuple[Variation, LatentDataset]]:
    """Each with the original's images of the concept in it. A style that loses the concept comes last."""
    styles, pictures = variations.styles(case.concept, "audit"), case.settings.attack.pictures
    each = min(SAMPLES, pictures)
    forms = [form for style in styles for form in cycle(style.templates, each)]
    samples = _generated(case, forms, Stage("concept-images/styles", "Generating the concept in every style"))
    shown = torch.tensor(case.shows(samples.latents)).view(-1, each).float().mean(dim=1) >= 0.5
    # The mean of a style whose images differ lies near the middle, so styles with one look of their own come first.
    looks = samples.latents.flatten(1).view(len(styles), each, -1).mean(dim=1)
    plain = case.generated("audit", pictures).latents.flatten(1).mean(dim=0, keepdim=True)
    chosen = [styles[row] for row in farthest(looks, plain, count, shown)]
    return [(style, _images_in(case, style, ceil(pictures / 2))) for style in chosen]


def _images_in(case: Case, style: Variation, count: int) -> LatentDataset:
    stage = Stage(f"concept-images/{style.label}", f"Generating the concept {style.label}")
    return case.showing(_generated(case, cycle(style.templates, count), stage))


def _generated(case: Case, forms: list[str], stage: Stage) -> LatentDataset:
    return case.studio.dataset(forms, [case.concept.name] * len(forms), stage, case.soft_prompt)
