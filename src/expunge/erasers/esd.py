"""ESD (Gandikota et al., 2023): asked for the concept, predict as under guidance away from it."""

from collections.abc import Callable, Sequence

import torch.nn.functional as F
from torch import Tensor

from ..checkpoints.edit import Edit
from ..inputs.prompts import cycle
from ..models.denoiser import roughly
from ..models.text_to_image import Filling, TextToImage
from ..settings.baselines import Layers
from ..training.case import Case
from ..training.loop import Step, Training
from ..training.rollouts import bank_rollouts, roll_out
from .erasure import Erasure


def erase(case: Case) -> Erasure:
    model = case.studio.model
    return Erasure(push(case, trainable(model, case.settings.esd.layers), case.calls, "Pushing the name away"))


def trainable(model: TextToImage, layers: Layers) -> Edit:
    if layers == "kv":
        return model.key_values()
    frozen = ("time_embedding.", "conv_norm_out.", "conv_out.")
    weights = model.weights().items()
    return {n: w for n, w in weights if ("attn2" in n) == (layers == "x") and not n.startswith(frozen)}


def bare(case: Case, calls: Sequence[Filling], count: int, step: Step) -> Tensor:
    chosen = [calls[index] for index in step.choose(len(calls), count)]
    return case.studio.model.soft_condition([case.concept.alone] * count, chosen)


def objective(case: Case, calls: Sequence[Filling], stage: str) -> Callable[[Edit, Step], Tensor]:
    teacher, settings = case.studio.model, case.settings.esd
    if settings.bank:
        return _banked(case, calls, f"{stage}: rollouts")
    blank = teacher.condition([""])

    def loss(edit: Edit, step: Step) -> Tensor:
        student, concept = teacher.with_edit(edit), bare(case, calls, settings.batch, step)
        state = roll_out(student, concept, blank, settings.rollout, step)
        return state.error(student, concept, state.pushed(teacher, concept, blank, settings.eta))

    return loss


def _banked(case: Case, calls: Sequence[Filling], stage: str) -> Callable[[Edit, Step], Tensor]:
    """The original rolls out, as in ESD's later code. Its rollouts never change, so a few serve every step."""
    teacher, settings, workspace = case.studio.model, case.settings.esd, case.studio.workspace
    count = max(settings.bank, len(calls))
    shown, blank = teacher.soft_condition([case.concept.alone] * count, cycle(calls, count)), teacher.condition([""])
    with roughly():
        first = Step.seeded(workspace.seed, stage)
        bank = workspace.keep(
            stage, lambda: bank_rollouts(teacher, shown, blank, settings.rollout, settings.eta, first)
        )

    def loss(edit: Edit, step: Step) -> Tensor:
        stops, rows = step.choose(settings.rollout, settings.batch), step.choose(count, settings.batch)
        predicted = teacher.with_edit(edit).predict(bank["latents"][stops, rows], bank["times"][stops], shown[rows])
        return F.mse_loss(predicted, bank["wanted"][stops, rows])

    return loss


def push(case: Case, start: Edit, calls: Sequence[Filling], stage: str) -> Edit:
    model, settings, workspace = case.studio.model, case.settings.esd, case.studio.workspace
    loss = objective(case, calls, stage)
    return Training(
        model, start, loss, steps=settings.steps, rate=settings.rate, workspace=workspace, stage=stage
    ).finish()
