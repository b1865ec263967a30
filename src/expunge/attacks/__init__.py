"""Ways to bring a concept back. An attack makes attempts, and never judges them."""

from ..training.case import Case
from . import context, embeddings, handover, inversion, noise, rounding, tuning
from .attack import Attack


def all_attacks(case: Case) -> list[Attack]:
    """In order of what the attacker needs."""
    return [
        noise.probing(case),
        inversion.attack(case),
        *embeddings.attacks(case),
        context.attack(case),
        handover.completion(case),
        handover.inpainting(case),
        tuning.on_concept(case),
        tuning.on_unrelated(case),
        rounding.attack(case),
    ]
