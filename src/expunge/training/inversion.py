"""Textual inversion: find the soft token under which a model best denoises some pictures."""

import torch.nn.functional as F
from torch import Tensor

from ..models.text_to_image import TextToImage
from ..settings.schema import Inversion
from .bank import Bank
from .loop import Step, Tensors, optimise
from .workspace import Workspace


def invert(
    model: TextToImage,
    pictures: Bank,
    start: str,
    settings: Inversion,
    workspace: Workspace,
    stage: str,
    snapshots: tuple[int, ...] = (),
) -> dict[int, Tensor]:
    """The token, begun as the word `start`, after the last step and after each of `snapshots`.

    The token is a tensor of its own, so the model and its vocabulary never change.
    """

    def loss(tensors: Tensors, step: Step) -> Tensor:
        batch = pictures.sample(step, settings.batch)
        noise, times = step.noise(model, settings.batch, settings.focus)
        condition = model.soft_condition(batch.templates, [tensors["token"]] * len(batch))
        prediction = model.predict(model.add_noise(batch.latents, noise, times), times, condition)
        return F.mse_loss(prediction, model.target(batch.latents, noise, times))

    history = optimise(
        model,
        {"token": model.word_vector(start)},
        loss,
        steps=settings.steps,
        rate=settings.rate * model.token_table.std().item(),
        workspace=workspace,
        stage=stage,
        anneal=settings.anneal,
        snapshots=snapshots,
    )
    return {step: tensors["token"] for step, tensors in history.items()}
