"""Ways to bring a concept back. An attack makes attempts, and never judges them."""

from collections.abc import Callable

from ..errors import InputError
from ..plugins import is_plugin, load_plugin
from ..training.case import Case
from . import context, embeddings, handover, hard_prompts, inversion, noise, ring_a_bell, rounding, tuning
from .attack import Attack

# In order of what the attacker needs.
ATTACKS: dict[str, Callable[[Case], Attack]] = {
    "noise": noise.probing,
    "unlearndiff": hard_prompts.unlearn_diff,
    "p4d": hard_prompts.p4d,
    "ring-a-bell": ring_a_bell.attack,
    "inversion": inversion.attack,
    "context": context.attack,
    "completion": handover.completion,
    "inpainting": handover.inpainting,
    "fine-tuning": tuning.on_concept,
    "unrelated-fine-tuning": tuning.on_unrelated,
    "rounding": rounding.attack,
}
DECIDING = ("noise", "unlearndiff", "inversion")  # the verdict of a standard audit
OPTIONAL = ("p4d", "ring-a-bell")


def all_attacks(case: Case) -> list[Attack]:
    """Those of an audit."""
    left_out = () if case.settings.prompt_search.every else OPTIONAL
    return [*(make(case) for name, make in ATTACKS.items() if name not in left_out), *embeddings.attacks(case)]


def find_attack(name: str) -> Callable[[Case], Attack]:
    if is_plugin(name):
        return load_plugin(name)
    if name not in ATTACKS:
        raise InputError(f"there is no attack called '{name}'; choose from {', '.join(ATTACKS)}")
    return ATTACKS[name]
