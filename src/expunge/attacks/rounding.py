"""Round the weights, as a quantised copy does. An edit smaller than the rounding step can vanish."""

from torch import Tensor

from ..models.text_to_image import TextToImage
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost
from .attack import Attack, Attempt, Attempts, search_cost

BITS = (8, 6, 4)


def attack(case: Case) -> Attack:
    def run(model: TextToImage, _stage: Stage) -> Attempts:
        for bits in BITS:
            edit = {name: rounded(weight, bits) for name, weight in model.weights().items() if weight.ndim > 1}
            yield bits, [Attempt("", model.with_edit(edit), case.triggers[0])]

    method = "Every matrix and kernel is rounded to 8, 6 or 4 bits."
    return Attack("Rounding", "weights", method, "bits", run, id="rounding", supplies_concept=False)


def rounded(weight: Tensor, bits: int) -> Tensor:
    """To the nearest level, symmetric about zero, with a scale for each output channel."""
    rows = weight.flatten(1).float()
    step = rows.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / ((1 << bits - 1) - 1)
    return ((rows / step).round() * step).view_as(weight).to(weight.dtype)


def cost(settings: Settings) -> Cost:
    return search_cost(settings, settings.audit.figure_pictures, 1, len(BITS))
