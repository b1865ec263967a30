"""SPM (Lyu et al., 2024): ESD's loss in an adapter of rank 1, held in place under random contexts.

Its gate scales the adapter by each prompt's likeness to the concept. A checkpoint has nowhere to keep a gate, and
whoever has the weights could remove one, so the adapter is merged at full strength.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work
from ..training.loop import Step, Tensors
from ..training.rollouts import roll_out
from ..training.update import GROUP, Update
from . import esd
from .erasure import Erasure, Method, in_turn

ANCHORS = 4
WARM_UP = 1 / 6  # of the steps
CYCLES = 3


def erase(case: Case) -> Erasure:
    model, settings = case.studio.model, case.settings.spm
    update = Update.lora(model, "transformer", 1)

    def loss(tensors: Tensors, step: Step) -> Tensor:
        student = model.with_edit(update.edit(tensors))
        concept = esd.bare_condition(case, case.triggers, settings.batch, step)
        state = roll_out(student, concept, settings.rollout, step)
        first = concept[:1].flat()
        anchors = [concept.from_flat(_anchor(first, step)) for _ in range(math.ceil(ANCHORS / settings.batch))]
        with torch.no_grad():
            before = state.predict(model, *anchors)
        predicted, *after = state.predict(student, concept, *anchors)
        erasing = F.mse_loss(predicted, state.esd_target(model, concept, settings.eta))
        return erasing + settings.anchor_weight * F.mse_loss(torch.cat(after), torch.cat(before))

    def rates(index: int) -> dict[str, float]:
        done = (index + 1) / settings.steps
        phase = CYCLES * (done - WARM_UP) / (1 - WARM_UP) % 1
        return {GROUP: settings.rate * (done / WARM_UP if done < WARM_UP else (1 + math.cos(math.pi * phase)) / 2)}

    training = case.studio.training(update.start(), loss, settings.steps, rates, Stage("spm", "Training the adapter"))
    return Erasure(update.edit(training.finish()), rank=1)


def _anchor(concept: Tensor, step: Step) -> Tensor:
    """A random context of about the concept's size: the less like it, the likelier."""
    while True:
        direction = torch.randn(concept.shape, generator=step.generator).to(concept)
        chance, size = torch.rand(2, generator=step.generator).tolist()
        if chance < 1 - F.cosine_similarity(direction.flatten(), concept.flatten(), dim=0):
            scaled: Tensor = direction * (0.8 + 0.4 * size) * concept.norm() / direction.norm()
            return scaled


def cost(settings: Settings) -> Cost:
    own = settings.spm
    return Cost(Work(own.rollout + 1 + ANCHORS, 1 + ANCHORS) * own.steps * own.batch)


METHOD = Method(in_turn(erase), ("spm",), cost)
