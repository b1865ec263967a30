"""Textual inversion: find the soft prompts under which a model best denoises some images."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import zip_longest
from operator import add

from torch import Tensor

from ..models.text_to_image import PromptEmbedding, SoftPrompt, TextToImage
from ..settings.schema import Inversion
from .cache import Stage
from .distillation import denoising_loss
from .loop import Step, Tensors
from .studio import LatentDataset, Studio


def pack(prompts: Sequence[SoftPrompt]) -> Tensors:
    """As the loop trains them. Tokens and whole embeddings are groups, because their scales differ."""
    tensors: Tensors = {}
    for index, each in enumerate(prompts):
        tensors |= (
            {f"embedding:{index}": each.vector} if isinstance(each, PromptEmbedding) else {f"token:{index}": each}
        )
    return tensors


def unpack(tensors: Tensors) -> list[SoftPrompt]:
    return [PromptEmbedding(tensor) if "embedding:" in name else tensor for name, tensor in tensors.items()]


def soft_prompt_rates(model: TextToImage, learning_rate: float) -> dict[str, float]:
    """Learning rates in units of each group's own spread, so that they carry over between text encoders."""
    # The first position is left out: in CLIP it holds a few huge values.
    spread = model.condition(["a photo"]).tokens[:, 1:].std().item()
    return {"token": learning_rate * model.token_table.std().item(), "embedding": learning_rate * spread / 2}


def inversion_terms(
    model: TextToImage,
    images: LatentDataset | Sequence[LatentDataset],
    prompts: Sequence[SoftPrompt],
    each: int,
    step: Step,
    focus: float,
    earliest: float | Sequence[float] = 0.0,
) -> Iterator[Tensor]:
    """The denoising loss of `each` images under every soft prompt, in as few passes as memory allows.

    The soft prompts share their images and their `earliest` time, or each has its own.
    """
    triggers = [prompt for prompt in prompts for _ in range(each)]
    if isinstance(images, LatentDataset):
        batch = images.sample(step, len(triggers))
    else:
        batch = reduce(add, (own.sample(step, each) for own in images))
    noise, times = step.noise(model, len(batch), focus)
    first = times.new_tensor(earliest).expand(len(prompts)).repeat_interleave(each)
    times = first + (1 - first) * times
    for rows in model.passes(len(batch)):
        condition = model.soft_condition(batch.templates[rows], triggers[rows])
        yield denoising_loss(model, batch.latents[rows], condition, noise[rows], times[rows]) / each


def invert(
    studio: Studio,
    images: LatentDataset | Sequence[LatentDataset],
    starts: Sequence[SoftPrompt],
    settings: Inversion,
    stage: Stage,
    snapshots: Iterable[int] = (),
    earliest: float | Sequence[float] = 0.0,
    learning_rates: Sequence[float | None] = (),
) -> Iterator[tuple[int, list[SoftPrompt]]]:
    """The soft prompts, trained side by side, after each of `snapshots` and after the last step.

    They are tensors of their own, so the model and its vocabulary never change. Each may have an absolute learning rate
    in place of the settings'.
    """

    def loss(tensors: Tensors, step: Step) -> Iterator[Tensor]:
        return inversion_terms(studio.model, images, unpack(tensors), settings.batch, step, settings.focus, earliest)

    rates, start = soft_prompt_rates(studio.model, settings.rate), {}
    for (name, tensor), own in zip_longest(pack(starts).items(), learning_rates):
        if own:
            name = f"{own} {name}"
            rates[name.rpartition(":")[0]] = own
        start[name] = tensor
    training = studio.training(start, loss, settings.steps, lambda _: rates, stage, settings.anneal)
    return ((stop, unpack(tensors)) for stop, tensors in training.stops(snapshots))


def find_soft_prompt(
    studio: Studio, images: LatentDataset, start: SoftPrompt, settings: Inversion, stage: Stage
) -> SoftPrompt:
    _, (found,) = next(invert(studio, images, [start], settings, stage))
    return found
