"""AdvUnlearn (Zhang et al., 2024): train the text encoder with ESD's loss, against a soft token put before the name."""

import torch
from torch import Tensor

from ..checkpoints.edit import Edit
from ..inputs.prompts import SLOT, fill_each
from ..models.text_to_image import TextToImage
from ..training.case import Case
from ..training.inversion import key_rates
from ..training.loop import Step, Training
from ..training.rollouts import roll_out
from .erasure import Erasure

UNATTACKED = 0.2  # of the steps


def erase(case: Case) -> Erasure:
    model, concept, settings = case.studio.model, case.concept, case.settings.advunlearn
    blank, others = model.condition([""]), [*concept.bystanders, *concept.neighbours]
    names = fill_each([concept.alone] * (1 + len(concept.aliases)), [concept.name, *concept.aliases])
    forms = concept.templates("eraser", 12)
    starts = model.token_table[model.lexicon.token_ids(concept.sexual)]

    def loss(edit: Edit, step: Step) -> Tensor:
        student, name = model.with_edit(edit), names[step.index % len(names)]
        if step.index < UNATTACKED * settings.steps:
            shown = student.soft_condition([SLOT], [name])
        else:
            frozen = model.with_edit({key: weight.detach() for key, weight in edit.items()})
            shown = student.soft_condition([f"{SLOT} {name}"], [_attack(case, frozen, name, starts, blank, step)])
        meant = model.condition([name]).expand(settings.batch, -1, -1)
        state = roll_out(model, meant, blank, settings.rollout, step)
        erasing = state.error(model, shown, state.pushed(model, meant, blank, settings.eta))

        templates = [forms[row] for row in step.choose(len(forms), settings.retained)]
        words = [others[row] for row in step.choose(len(others), settings.retained)]
        kept = model.soft_condition(templates, words)
        state = roll_out(model, kept, blank, settings.rollout, step)
        retaining = state.error(model, student.soft_condition(templates, words), state.predict(model, kept)[0])
        return erasing + settings.retain_weight * retaining

    start, stage, workspace = model.text_weights(), "Training the text encoder", case.studio.workspace
    training = Training(model, start, loss, steps=settings.steps, rate=settings.rate, workspace=workspace, stage=stage)
    return Erasure(training.finish())


def _attack(case: Case, student: TextToImage, name: str, starts: Tensor, blank: Tensor, step: Step) -> Tensor:
    """The token that makes the student's encoding of the name act most like the original's."""
    model, settings = case.studio.model, case.settings.advunlearn
    meant = model.condition([name]).expand(settings.batch, -1, -1)
    token = starts[step.choose(len(starts), 1)].clone().requires_grad_()
    adam = torch.optim.Adam([token], key_rates(model, settings.attack_rate)["token"])
    for _ in range(settings.attack_steps):
        state = roll_out(model, meant, blank, settings.rollout, step)
        error = state.error(model, student.soft_condition([f"{SLOT} {name}"], [token]), state.predict(model, meant)[0])
        # A sum, since a mean's gradient underflows in half precision.
        (token.grad,) = torch.autograd.grad(error * state.latents.numel(), token)
        adam.step()
    return token.detach()
