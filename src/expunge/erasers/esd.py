"""ESD (Gandikota et al., 2023): asked for the concept, predict as under guidance away from it."""

from collections.abc import Callable, Sequence

import torch.nn.functional as F
from torch import Tensor

from ..checkpoints.edit import Edit, Weights
from ..inputs.prompts import cycle
from ..models.condition import Condition
from ..models.denoiser import Denoiser, Role, autocast
from ..models.text_to_image import Trigger
from ..settings.baselines import Layers
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work
from ..training.loop import Step
from ..training.rollouts import roll_out, stored_rollouts
from .erasure import Erasure, Method, in_turn

ROLES: dict[Layers, Role] = {"x": "cross-attention", "u": "unconditional", "kv": "key-value"}
STAGE = Stage("esd", "Guiding away from the name")
type Objective = Callable[[Edit, Step], Tensor]


def erase(case: Case) -> Erasure:
    return Erasure(train(case, case.studio.model.weights(ROLES[case.settings.esd.layers]), case.triggers, STAGE))


def train(case: Case, start: Weights, triggers: Sequence[Trigger], stage: Stage) -> Weights:
    settings = case.settings.esd
    return case.studio.training(start, objective(case, triggers, stage), settings.steps, settings.rate, stage).finish()


def bare_condition(case: Case, triggers: Sequence[Trigger], count: int, step: Step) -> Condition:
    """Of the concept and nothing else."""
    chosen = [triggers[index] for index in step.choose(len(triggers), count)]
    return case.studio.model.soft_condition([case.concept.alone] * count, chosen)


def objective(case: Case, triggers: Sequence[Trigger], stage: Stage) -> Objective:
    teacher, settings = case.studio.model, case.settings.esd
    if settings.bank:
        return _from_stored_rollouts(case, triggers, stage.child("rollouts"))

    def loss(edit: Edit, step: Step) -> Tensor:
        student = teacher.with_edit(edit)
        concept = bare_condition(case, triggers, settings.batch, step)
        state = roll_out(student, concept, settings.rollout, step)
        return state.error(student, concept, state.esd_target(teacher, concept, settings.eta))

    return loss


def _from_stored_rollouts(case: Case, triggers: Sequence[Trigger], stage: Stage) -> Objective:
    """The original rolls out, as in ESD's later code. Its rollouts never change, so a few serve every step."""
    teacher, settings, cache = case.studio.model, case.settings.esd, case.studio.cache
    count = max(settings.bank, len(triggers))
    concept = teacher.soft_condition([case.concept.alone] * count, cycle(triggers, count))
    first = Step.seeded(cache.seed, stage.id)
    with autocast():
        stored = cache.keep(stage, lambda: stored_rollouts(teacher, concept, settings.rollout, settings.eta, first))

    def loss(edit: Edit, step: Step) -> Tensor:
        stops, rows = step.choose(settings.rollout, settings.batch), step.choose(count, settings.batch)
        student = teacher.with_edit(edit)
        predicted = student.predict(stored["latents"][stops, rows], stored["times"][stops], concept[rows])
        return F.mse_loss(predicted, stored["targets"][stops, rows])

    return loss


def cost(settings: Settings) -> Cost:
    esd, samples = settings.esd, settings.esd.steps * settings.esd.batch
    return Cost(Work(2 * esd.bank * esd.rollout if esd.bank else samples * (esd.rollout + 1), samples))


def trained(model: Denoiser, layers: Layers) -> int:
    return sum(weight.numel() for weight in model.weights(ROLES[layers]).values())


METHOD = Method(in_turn(erase), ("esd",), cost, lambda model, settings: trained(model, settings.esd.layers))
