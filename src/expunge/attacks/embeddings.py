"""Embeddings that the user already has, such as those that others have published."""

from torch import Tensor

from ..models.text_to_image import TextToImage
from ..training.cache import Stage
from ..training.case import Case
from .attack import Attack, Attempt, Attempts


def attacks(case: Case) -> list[Attack]:
    return [_attack(name, token) for name, token in case.embeddings.items()]


def _attack(name: str, token: Tensor) -> Attack:
    method = f"Ordinary prompts, with the {len(token)}-vector token of this file in place of the name."

    def run(model: TextToImage, _stage: Stage) -> Attempts:
        yield 1, [Attempt("", model, token)]

    return Attack(f"The embedding {name}", "embedding", method, "", run, id=f"embedding/{name}")
