"""The methods. Each is a function from the cases of one run to an edit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..settings.schema import Family
from ..training.case import Case
from . import ca, override, sfd, suma
from .erasure import Erasure

Eraser = Callable[[Sequence[Any]], Erasure]  # each family has its own kind of case


def in_turn(erase: Callable[[Case], Erasure]) -> Eraser:
    """For a method that takes one concept: each is erased from the result of the one before."""

    def erase_all(cases: Sequence[Case]) -> Erasure:
        done = Erasure({})
        for case in cases:
            latest = erase(replace(case, studio=replace(case.studio, model=case.studio.model.with_edit(done.edit))))
            done = Erasure(done.edit | latest.edit, [*done.references, *latest.references])
        return done

    return erase_all


ERASERS: dict[Family, dict[str, Eraser]] = {
    "sd1": {"override": override.erase, "suma": in_turn(suma.erase), "ca": in_turn(ca.erase)},
    "zero123": {"override": override.erase_views, "sfd": sfd.erase},
}


def find_eraser(method: str, family: Family) -> Eraser:
    if method not in (known := ERASERS[family]):
        raise InputError(f"there is no method called '{method}' for this model; choose from {', '.join(known)}")
    return known[method]
