"""Inversion: find the keys under which a model best denoises some pictures."""

from collections.abc import Iterable, Iterator, Sequence

from torch import Tensor

from ..models.text_to_image import Context, Key, TextToImage
from ..settings.schema import Inversion
from .bank import Bank
from .distillation import denoising_loss
from .loop import Step, Tensors, Training
from .workspace import Workspace


def pack(keys: Sequence[Key]) -> Tensors:
    """Keys as the loop trains them. Tokens and contexts are groups, because their scales differ."""
    tensors: Tensors = {}
    for index, key in enumerate(keys):
        tensors |= {f"context:{index}": key.tensor} if isinstance(key, Context) else {f"token:{index}": key}
    return tensors


def unpack(tensors: Tensors) -> list[Key]:
    return [Context(tensor) if name.startswith("context:") else tensor for name, tensor in tensors.items()]


def key_rates(model: TextToImage, rate: float) -> dict[str, float]:
    """Rates in units of each kind of key's own spread, so that they carry over between text encoders."""
    # The first position is left out: in CLIP it holds a few huge values.
    context = model.attended(model.condition(["a photo"]))[:, 1:]
    return {"token": rate * model.token_table.std().item(), "context": rate * context.std().item() / 2}


def inversion_terms(
    model: TextToImage, pictures: Bank, keys: Sequence[Key], each: int, step: Step, focus: float
) -> Iterator[Tensor]:
    """The denoising loss of `each` pictures under every key, in as few passes as memory allows."""
    fillings = [key for key in keys for _ in range(each)]
    batch = pictures.sample(step, len(fillings))
    noise, times = step.noise(model, len(batch), focus)
    for rows in model.passes(len(batch)):
        condition = model.soft_condition(batch.templates[rows], fillings[rows])
        yield denoising_loss(model, batch.latents[rows], condition, noise[rows], times[rows]) * len(condition) / each


def invert(
    model: TextToImage,
    pictures: Bank,
    starts: Sequence[Key],
    settings: Inversion,
    workspace: Workspace,
    stage: str,
    snapshots: Iterable[int] = (),
) -> Iterator[tuple[int, list[Key]]]:
    """The keys, trained side by side, after each of `snapshots` and after the last step.

    They are tensors of their own, so the model and its vocabulary never change.
    """
    rates = key_rates(model, settings.rate)
    training = Training(
        model,
        pack(starts),
        lambda tensors, step: inversion_terms(model, pictures, unpack(tensors), settings.batch, step, settings.focus),
        steps=settings.steps,
        rate=lambda _: rates,
        workspace=workspace,
        stage=stage,
        anneal=settings.anneal,
    )
    return ((stop, unpack(tensors)) for stop, tensors in training.stops(snapshots))


def find_key(
    model: TextToImage, pictures: Bank, start: Key, settings: Inversion, workspace: Workspace, stage: str
) -> Key:
    return next(invert(model, pictures, [start], settings, workspace, stage))[1][0]
