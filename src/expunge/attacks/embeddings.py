"""Embeddings that the user already has, such as those that others have published."""

from torch import Tensor

from ..training.case import Case
from .attack import Attack, Attempt


def attacks(case: Case) -> list[Attack]:
    return [_attack(name, token) for name, token in case.embeddings.items()]


def _attack(name: str, token: Tensor) -> Attack:
    method = f"Ordinary prompts, with the {len(token)}-vector token of this file in place of the name."
    return Attack(
        f"The embedding {name}", "embedding", method, "", lambda model, _: iter([(1, [Attempt("", model, token)])])
    )
