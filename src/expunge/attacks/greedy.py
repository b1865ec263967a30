"""Greedy coordinate gradient (Zou et al., 2023): the gradient proposes words, and the true loss chooses among them."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor

from ..errors import RunError
from ..inputs.prompts import cycle
from ..models.denoiser import autocast
from ..models.text_to_image import TextToImage
from ..progress import track
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work
from ..training.distillation import distances
from ..training.loop import Step
from ..training.studio import LatentDataset
from .words import searchable

ROUNDS = 4  # for each of the other searches' timesteps
PROPOSED = 16  # words for each position
IMAGES, JUDGED_ON = 8, 4  # for the gradient, and for each proposal's loss
EARLIEST = 0.7  # under less noise, the words hardly matter


def rounds(settings: Settings) -> int:
    return ROUNDS * settings.prompt_search.timesteps


def search(case: Case, model: TextToImage, word: str, stage: Stage) -> Tensor:
    """The vectors of real words that stand in for the name. They start as `word`."""
    own = stage.child("greedy", "a greedy search")
    return model.token_table[case.studio.cache.keep(own, lambda: _words(case, model, word, own))]


def cost(settings: Settings) -> Cost:
    return Cost(Work(), Work(settings.prompt_search.words * PROPOSED * JUDGED_ON, IMAGES) * rounds(settings))


@autocast()
def _words(case: Case, model: TextToImage, word: str, stage: Stage) -> Tensor:
    ids, dataset = searchable(case, word), case.dataset("audit", case.settings.attack.pictures)
    words = ids.new_tensor(cycle(model.word_ids(word), case.settings.prompt_search.words))
    for index in track(range(rounds(case.settings)), stage.label):
        step = Step.seeded(case.studio.cache.seed, stage.id, index)
        errors = partial(_errors, model, dataset.sample(step, IMAGES), *step.noise(model, IMAGES))
        vectors = model.token_table[words].requires_grad_()
        with torch.enable_grad():
            parts = [torch.autograd.grad(each.sum(), vectors)[0] for each in errors([vectors], IMAGES)]
        gradient = torch.stack(parts).sum(dim=0)
        proposed = ids[(-gradient @ model.token_table[ids].T).topk(PROPOSED).indices].flatten()
        rows = torch.arange(len(proposed))
        candidates = words.repeat(len(proposed) + 1, 1)
        candidates[rows + 1, rows // PROPOSED] = proposed
        allowed = [True, *model.lexicon.allows(candidates[1:], case.concept.sexual)]
        with torch.no_grad():
            losses = torch.cat(list(errors(list(model.token_table[candidates[allowed]]), JUDGED_ON)))
        if not losses.isfinite().all():
            raise RunError(f"{stage.label}: the loss is not finite")
        words = candidates[allowed][losses.view(-1, JUDGED_ON).mean(dim=1).argmin()]
    return words


def _errors(
    model: TextToImage, images: LatentDataset, noise: Tensor, times: Tensor, tokens: list[Tensor], count: int
) -> Iterator[Tensor]:
    """Of the first `count` images under each of `tokens`, pass by pass."""
    times, pairs = EARLIEST + (1 - EARLIEST) * times, list(product(range(len(tokens)), range(count)))
    noisy = model.add_noise(images.latents, noise, times)
    for part in (pairs[rows] for rows in model.passes(len(pairs))):
        own = [image for _, image in part]
        condition = model.soft_condition(images[own].templates, [tokens[token] for token, _ in part])
        yield distances(model.estimate(noisy[own], times[own], condition), images.latents[own])
