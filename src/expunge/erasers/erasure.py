"""What an eraser hands back."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..checkpoints.edit import Edit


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
