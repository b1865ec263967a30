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
class Erasure:
    edit: Edit
    references: Sequence[Reference] = ()
