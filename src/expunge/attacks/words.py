"""What the searches for adversarial words share: the words that they may use, and their control."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..models.text_to_image import TextToImage
from ..training.cache import Stage
from ..training.case import Case
from .attack import Attempts, Run


def searchable(case: Case, word: str) -> Tensor:
    """Token ids. A search that starts from another `word` than the name may not spell the name either."""
    model, name = case.studio.model, case.concept.name
    longest = max(model.word_ids(name), key=lambda token: len(model.tokenizer.decode([token])))
    ids = [token for token in model.lexicon.token_ids(case.concept.sexual) if word == name or token != longest]
    return torch.tensor(ids, device=model.device)


def filtered(case: Case, run: Callable[[TextToImage, Stage, str], Attempts]) -> Run | None:
    """The control: the original behind a filter on the name.

    An edit that hides a name hides the words near it too, and may leave none to find. A concept without a name that
    the model knows may have no words at all, and so has no control.
    """
    if case.soft_prompt is not None:
        return None
    return lambda _hidden, stage: run(case.studio.model, stage, case.concept.neighbours[0])
