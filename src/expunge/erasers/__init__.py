"""The methods. Each is a function from the cases of one run to an edit."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..errors import InputError
from ..training.case import Case
from . import ca, override, suma
from .erasure import Erasure

Eraser = Callable[[Sequence[Case]], Erasure]


def in_turn(erase: Callable[[Case], Erasure]) -> Eraser:
    """For a method that takes one concept: each is erased from the result of the one before."""

    def erase_all(cases: Sequence[Case]) -> Erasure:
        done = Erasure({})
        for case in cases:
            latest = erase(replace(case, studio=replace(case.studio, model=case.studio.model.with_edit(done.edit))))
            done = Erasure(done.edit | latest.edit, [*done.references, *latest.references])
        return done

    return erase_all


ERASERS: dict[str, Eraser] = {"override": override.erase, "suma": in_turn(suma.erase), "ca": in_turn(ca.erase)}


def find_eraser(method: str) -> Eraser:
    if method not in ERASERS:
        raise InputError(f"there is no method called '{method}'; choose from {', '.join(ERASERS)}")
    return ERASERS[method]
