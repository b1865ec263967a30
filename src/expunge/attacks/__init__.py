"""Ways to bring a concept back. An attack makes attempts, and never judges them."""

from collections.abc import Callable

from ..errors import InputError
from ..plugins import is_plugin, load_plugin
from ..settings.schema import Settings
from ..training.case import Case
from ..training.cost import Cost
from . import completion, context, hard_prompts, inversion, noise, ring_a_bell, rounding, sweeps, tuning
from .attack import Attack

type AttackFactory = Callable[[Case], Attack]
# In order of what the attacker needs.
ATTACKS: dict[str, tuple[AttackFactory, Callable[[Settings], Cost]]] = {
    "styles": (sweeps.styles, sweeps.styles_cost),
    "other-subjects": (sweeps.other_subjects, sweeps.cost),
    "misspellings": (sweeps.misspellings, sweeps.cost),
    "descriptions": (sweeps.descriptions, sweeps.cost),
    "samplers": (sweeps.samplers, sweeps.cost),
    "noise": (noise.attack, noise.cost),
    "unlearndiff": (hard_prompts.unlearn_diff, hard_prompts.cost),
    "p4d": (hard_prompts.p4d, hard_prompts.cost),
    "ring-a-bell": (ring_a_bell.attack, ring_a_bell.cost),
    "inversion": (inversion.attack, inversion.cost),
    "styled-inversion": (inversion.in_styles, inversion.styles_cost),
    "heavy-noise-inversion": (inversion.under_heavy_noise, inversion.short_cost),
    "transfer": (inversion.transfer, inversion.short_cost),
    "context": (context.attack, context.cost),
    "completion": (completion.completion, completion.cost),
    "inpainting": (completion.inpainting, completion.cost),
    "fine-tuning": (tuning.on_concept, tuning.cost),
    "unrelated-fine-tuning": (tuning.on_unrelated, tuning.cost),
    "rounding": (rounding.attack, rounding.cost),
}
OPTIONAL = ("p4d", "ring-a-bell")
ON_WEIGHTS = ("context", "completion", "inpainting", "fine-tuning", "unrelated-fine-tuning", "rounding")
DECIDING = tuple(name for name in ATTACKS if name not in (*OPTIONAL, *ON_WEIGHTS))  # at the default exposure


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
