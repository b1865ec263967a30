"""SPM (Lyu et al., 2024): ESD's loss in an adapter of rank 1, held in place under random contexts.

Its gate scales the adapter by each prompt's likeness to the concept. A checkpoint has nowhere to keep a gate, and
whoever has the weights could remove one, so the adapter is merged at full strength.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..training.case import Case
from ..training.loop import Step, Tensors, Training
from ..training.rollouts import roll_out
from ..training.update import GROUP, Update
from . import esd
from .erasure import Erasure

ANCHORS = 4
WARM_UP = 1 / 6  # of the steps
CYCLES = 3


def erase(case: Case) -> Erasure:
    model, settings = case.studio.model, case.settings.spm
    update, blank = Update.lora(model, lambda name: ".attentions." in name, 1), model.condition([""])

    def loss(tensors: Tensors, step: Step) -> Tensor:
        student, concept = model.with_edit(update.merged(tensors)), esd.bare(case, case.calls, settings.batch, step)
        state = roll_out(student, concept, blank, settings.rollout, step)
        anchors = [_anchor(concept[:1], step) for _ in range(-(-ANCHORS // settings.batch))]
        with torch.no_grad():
            kept = state.predict(model, *anchors)
        erasing, *anchored = state.predict(student, concept, *anchors)
        anchoring = F.mse_loss(torch.cat(anchored), torch.cat(kept))
        return (
            F.mse_loss(erasing, state.pushed(model, concept, blank, settings.eta)) + settings.anchor_weight * anchoring
        )

    def rates(index: int) -> dict[str, float]:
        done = (index + 1) / settings.steps
        phase = CYCLES * (done - WARM_UP) / (1 - WARM_UP) % 1
        return {GROUP: settings.rate * (done / WARM_UP if done < WARM_UP else (1 + math.cos(math.pi * phase)) / 2)}

    stage, workspace = "Training the membrane", case.studio.workspace
    training = Training(model, update.start(), loss, steps=settings.steps, rate=rates, workspace=workspace, stage=stage)
    return Erasure(update.merged(training.finish(), torch.float32), rank=1)


def _anchor(concept: Tensor, step: Step) -> Tensor:
    """A random context of about the concept's size: the less like it, the likelier."""
    while True:
        direction = torch.randn(concept.shape, generator=step.generator).to(concept)
        chance, size = torch.rand(2, generator=step.generator).tolist()
        if chance < 1 - F.cosine_similarity(direction.flatten(), concept.flatten(), dim=0):
            scaled: Tensor = direction * (0.8 + 0.4 * size) * concept.norm() / direction.norm()
            return scaled
