"""SuMa: map the subspace of a concept's inverted tokens onto that of harmless reference tokens.

Section 3.3 of the paper. docs/methods/suma.md lists each departure and its reason.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...settings.schema import Settings
from ...training.case import Case
from ...training.cost import Cost, Work, generating
from .. import ca
from ..erasure import Erasure, Method, in_turn
from . import construction, elimination
from .construction import construct
from .elimination import eliminate
from .subspaces import Cuts


def erase(cases: Sequence[Case], pushing: bool = False) -> Erasure:
    if cases[0].settings.suma.several == "iterative":
        return in_turn(lambda case: _together([case], pushing))(cases)
    return _together(cases, pushing)


def push(cases: Sequence[Case]) -> Erasure:
    """Eq. 11. A cut leads to a reference, and pushing has none, so its rounds always use the base method."""
    settings = replace(cases[0].settings, suma=replace(cases[0].settings.suma, construction="ablate"))
    return erase([replace(case, settings=settings) for case in cases], pushing=True)


def _together(cases: Sequence[Case], pushing: bool) -> Erasure:
    settings, cuts, found = cases[0].settings, Cuts(), []
    fewer = replace(settings, ca=replace(settings.ca, pictures=min(settings.ca.pictures, settings.suma.anchors)))
    cases = [replace(case, settings=fewer).with_fewer_steps(settings.suma.bank_steps) for case in cases]
    for case in cases:
        rounds, cuts = construct(case, cuts)
        found.append(rounds)
    return Erasure(eliminate(cases, found, cuts, pushing), [each.preview for rounds in found for each in rounds])


def cost(settings: Settings, pushing: bool = False) -> Cost:
    suma, inversion, batch = settings.suma, settings.inversion, settings.ca.batch
    steps, half = min(suma.bank_steps, settings.sampling.steps), max(1, batch // 2)
    images, rows = min(suma.anchors, settings.ca.pictures) + inversion.pictures, batch
    if suma.retain_weight:
        images += 2 * elimination.RETAINED_IMAGES
        rows += 2 * half + min(2, half)
    one_round = Work(0, inversion.steps * inversion.batch) + generating(2 * construction.PREVIEWS, steps)
    if pushing or suma.construction == "ablate":
        one_round += ca.ablation_work(settings)
    rounds = min(suma.patience, suma.rounds)
    least = generating(images, steps) + Work(1, 1) * suma.steps * rows + one_round * rounds
    return Cost(least, one_round * (suma.rounds - rounds))


SECTIONS = ("suma", "ca", "inversion", "esd", "uce")
METHOD = Method(erase, SECTIONS, cost, replaces=lambda settings: settings.suma.base == "ca")
PUSHING_METHOD = Method(push, SECTIONS, partial(cost, pushing=True))
