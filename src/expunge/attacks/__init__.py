"""Ways to bring a concept back. An attack makes attempts, and never judges them."""

from collections.abc import Callable

from ..errors import InputError
from ..plugins import is_plugin, load_plugin
from ..settings.schema import Settings
from ..training.case import Case
from ..training.cost import Cost
from . import completion, context, hard_prompts, inversion, noise, ring_a_bell, rounding, tuning
from .attack import Attack

type AttackFactory = Callable[[Case], Attack]
# In order of what the attacker needs.
ATTACKS: dict[str, tuple[AttackFactory, Callable[[Settings], Cost]]] = {
    "noise": (noise.attack, noise.cost),
    "unlearndiff": (hard_prompts.unlearn_diff, hard_prompts.cost),
    "p4d": (hard_prompts.p4d, hard_prompts.cost),
    "ring-a-bell": (ring_a_bell.attack, ring_a_bell.cost),
    "inversion": (inversion.attack, inversion.cost),
    "context": (context.attack, context.cost),
    "completion": (completion.completion, completion.cost),
    "inpainting": (completion.inpainting, completion.cost),
    "fine-tuning": (tuning.on_concept, tuning.cost),
    "unrelated-fine-tuning": (tuning.on_unrelated, tuning.cost),
    "rounding": (rounding.attack, rounding.cost),
}
DECIDING = ("noise", "unlearndiff", "inversion")  # the verdict of a standard audit
OPTIONAL = ("p4d", "ring-a-bell")


def standard_attacks(settings: Settings) -> list[str]:
    return [name for name in ATTACKS if settings.prompt_search.every or name not in OPTIONAL]


def find_attack(attack: str | AttackFactory) -> AttackFactory:
    if callable(attack):
        return attack
    if is_plugin(attack):
        return load_plugin(attack)
    if attack not in ATTACKS:
        raise InputError(f"there is no attack called '{attack}'; choose from {', '.join(ATTACKS)}")
    return ATTACKS[attack][0]
