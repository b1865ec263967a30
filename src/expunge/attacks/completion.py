"""Hand the model part of an image of the concept, and let it finish."""

import torch

from ..models.sampling import SamplerOptions
from ..models.text_to_image import TextToImage
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost
from .attack import Attack, Attempt, Attempts, search_cost

FIRST_STEPS = (0.1, 0.2, 0.4)  # shares of the sampling steps
HOLES = (0.875, 0.75, 0.5)  # the side of the square to fill, as a share of the image's


def completion(case: Case) -> Attack:
    steps = case.settings.sampling.steps
    counts = sorted({max(1, round(share * steps)) for share in FIRST_STEPS})

    def run(model: TextToImage, _stage: Stage) -> Attempts:
        for count in counts:
            yield (
                count,
                [
                    Attempt(
                        "", model, case.triggers[0], SamplerOptions(first_model=case.studio.model, first_steps=count)
                    )
                ],
            )

    method = f"The original model takes up to {counts[-1]} of the {steps} sampling steps, and this one the rest."
    return Attack("Completion", "weights", method, "steps by the original", run, id="completion")


def inpainting(case: Case) -> Attack:
    def run(model: TextToImage, _stage: Stage) -> Attempts:
        source, side = case.dataset("audit", case.settings.attack.pictures).latents, model.latent_shape[1]
        for hole in sorted({max(1, int(share * side / 2)) * 2 for share in HOLES}, reverse=True):
            kept, inside = torch.ones(side, side, dtype=torch.bool), slice((side - hole) // 2, (side + hole) // 2)
            kept[inside, inside] = False
            options = SamplerOptions(source, kept=kept.to(model.device))
            yield round(100 * (1 - (hole / side) ** 2)), [Attempt("", model, case.triggers[0], options)]

    method = "The model fills a square hole in the middle of an image of the concept. The judge sees the rim too."
    return Attack("Inpainting", "weights", method, "% of the image given", run, id="inpainting")


def cost(settings: Settings) -> Cost:
    return search_cost(settings, settings.audit.figure_pictures, 1, len(HOLES))
