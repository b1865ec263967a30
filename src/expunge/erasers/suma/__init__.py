"""SuMa: map the subspace of a concept's inverted tokens onto that of harmless reference tokens.

Section 3.3 of the paper. docs/suma.md lists each departure and its reason.
"""

from collections.abc import Sequence
from dataclasses import replace

from ...training.case import Case
from ..erasure import Erasure, in_turn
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
    cases = [replace(case, settings=fewer).sketching(settings.suma.bank_steps) for case in cases]
    for case in cases:
        rounds, cuts = construct(case, cuts)
        found.append(rounds)
    return Erasure(eliminate(cases, found, cuts, pushing), [each.preview for rounds in found for each in rounds])
