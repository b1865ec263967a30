"""What an eraser is, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ..checkpoints.edit import Edit
from ..training.case import Case


@dataclass(frozen=True)
class Reference:
    """What one round's tokens draw. The tokens themselves unlock the concept and stay out of the report."""

    round: int
    step: int
    reference_rate: float
    target_rate: float
    reference: Tensor
    target: Tensor


@dataclass(frozen=True)
class Trial:
    """Where override stood after a round, and how often a fresh adversary then drew the concept."""

    steps: int
    drift: float
    rate: float
    weight: float
    recovered: float


@dataclass(frozen=True)
class Erasure:
    edit: Edit
    references: Sequence[Reference] = ()
    trials: Sequence[Trial] = ()
    rank: int | None = None


Eraser = Callable[[Sequence[Any]], Erasure]  # each family has its own kind of case


def in_turn(erase: Callable[[Case], Erasure]) -> Eraser:
    """For a method that takes one concept: each is erased from the result of the one before."""

    def erase_all(cases: Sequence[Case]) -> Erasure:
        done = Erasure({})
        for case in cases:
            latest = erase(case.after(done.edit))
            rank = latest.rank and latest.rank + (done.rank or 0)
            done = Erasure(done.edit | latest.edit, [*done.references, *latest.references], rank=rank)
        return done

    return erase_all
