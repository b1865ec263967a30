"""AdvUnlearn (Zhang et al., 2024): train the text encoder with ESD's loss, against a soft token put before the name."""

import torch
from torch import Tensor

from ..checkpoints.edit import Weights
from ..inputs.prompts import SLOT
from ..models.text_to_image import TextToImage
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work
from ..training.inversion import soft_prompt_rates
from ..training.loop import Step
from ..training.rollouts import roll_out
from .erasure import Erasure, Method, in_turn

UNATTACKED = 0.2  # of the steps


def erase(case: Case) -> Erasure:
    model, concept, settings = case.studio.model, case.concept, case.settings.advunlearn
    others = [*concept.bystanders, *concept.neighbours]
    names = [concept.alone.replace(SLOT, name) for name in (concept.name, *concept.aliases)]
    forms = concept.templates("eraser", 12)
    starts = model.token_table[model.lexicon.token_ids(concept.sexual)]

    def loss(weights: Weights, step: Step) -> Tensor:
        student, name = model.with_edit(weights), names[step.index % len(names)]
        if step.index < UNATTACKED * settings.steps:
            student_condition = student.soft_condition([SLOT], [name])
        else:
            frozen = model.with_edit({key: weight.detach() for key, weight in weights.items()})
            student_condition = student.soft_condition([f"{SLOT} {name}"], [_attack(case, frozen, name, starts, step)])
        teacher_condition = model.condition([name]).expand(settings.batch)
        state = roll_out(model, teacher_condition, settings.rollout, step)
        erasing = state.error(model, student_condition, state.esd_target(model, teacher_condition, settings.eta))

        templates = [forms[row] for row in step.choose(len(forms), settings.retained)]
        words = [others[row] for row in step.choose(len(others), settings.retained)]
        retained = model.soft_condition(templates, words)
        state = roll_out(model, retained, settings.rollout, step)
        retaining = state.error(model, student.soft_condition(templates, words), state.predict(model, retained)[0])
        return erasing + settings.retain_weight * retaining

    stage = Stage("advunlearn", "Training the text encoder")
    return Erasure(case.studio.training(model.text_weights(), loss, settings.steps, settings.rate, stage).finish())


def _attack(case: Case, student: TextToImage, name: str, starts: Tensor, step: Step) -> Tensor:
    """The token that makes the student's encoding of the name act most like the original's."""
    model, settings = case.studio.model, case.settings.advunlearn
    plain = model.condition([name]).expand(settings.batch)
    token = starts[step.choose(len(starts), 1)].clone().requires_grad_()
    adam = torch.optim.Adam([token], soft_prompt_rates(model, settings.attack_rate)["token"])
    for _ in range(settings.attack_steps):
        state = roll_out(model, plain, settings.rollout, step)
        error = state.error(model, student.soft_condition([f"{SLOT} {name}"], [token]), state.predict(model, plain)[0])
        # A sum, since a mean's gradient underflows in half precision.
        (token.grad,) = torch.autograd.grad(error * state.latents.numel(), token)
        adam.step()
    return token.detach()


def cost(settings: Settings) -> Cost:
    own = settings.advunlearn
    rollouts = own.batch * (1 + (1 - UNATTACKED) * own.attack_steps) + own.retained
    return Cost(Work(own.rollout, 1) * rollouts * own.steps)


def trained(model: TextToImage, _settings: Settings) -> int:
    return sum(weight.numel() for weight in model.text_weights().values())


METHOD = Method(in_turn(erase), ("advunlearn",), cost, trained)
