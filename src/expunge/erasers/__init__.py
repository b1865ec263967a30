"""One file a method: a function from a case to an edit."""

from collections.abc import Callable

from ..errors import InputError
from ..training.case import Case
from . import ca, suma
from .erasure import Erasure

ERASERS: dict[str, Callable[[Case], Erasure]] = {"suma": suma.erase, "ca": ca.erase}


def find_eraser(method: str) -> Callable[[Case], Erasure]:
    if method not in ERASERS:
        raise InputError(f"there is no method called '{method}'; choose from {', '.join(ERASERS)}")
    return ERASERS[method]
