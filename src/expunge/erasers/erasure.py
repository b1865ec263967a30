"""What a method is, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ..checkpoints.edit import Edit, composed
from ..models.denoiser import Denoiser
from ..settings.schema import Settings
from ..training.case import Case
from ..training.cost import Cost


@dataclass(frozen=True)
class Reference:
    """What one round's tokens generate. The tokens themselves unlock the concept and stay out of the report."""

    round: int
    step: int
    reference_rate: float
    target_rate: float
    reference: Tensor
    target: Tensor


@dataclass(frozen=True)
class Trial:
    """Where override stood after a round, and how often a fresh adversary then recovered the concept."""

    steps: int
    drift: float
    rate: float  # the learning rate
    weight: float  # of the retain loss
    recovered: float
    guided_drift: float


@dataclass(frozen=True)
class Erasure:
    """A method's result. `edit` goes to `model.with_edit`; the rest is for the report."""

    edit: Edit
    references: Sequence[Reference] = ()
    trials: Sequence[Trial] = ()
    rank: int | None = None

    def __repr__(self) -> str:
        return f"<Erasure of {len(self.edit)} tensors>"


type Eraser = Callable[[Sequence[Any]], Erasure]  # text models have a `Case` for each concept, Zero123 a `ViewCase`


def _key_values(model: Denoiser, _settings: Settings) -> int:
    return sum(weight.numel() for weight in model.weights("key-value").values())


@dataclass(frozen=True)
class Method:
    erase: Eraser
    sections: tuple[str, ...]  # of the settings, which it reads
    cost: Callable[[Settings], Cost] | None = None  # for one concept
    trained: Callable[[Any, Settings], int] = _key_values  # how many numbers of a model train
    replaces: Callable[[Settings], bool] = lambda _: False  # whether the name is then to give the replacement


def in_turn(erase: Callable[[Case], Erasure]) -> Eraser:
    """For a method that takes one concept: each is erased from the result of the one before."""

    def erase_all(cases: Sequence[Case]) -> Erasure:
        done = Erasure({})
        for case in cases:
            latest = erase(case.on(case.studio.model.with_edit(done.edit)))
            rank = latest.rank and latest.rank + (done.rank or 0)
            done = Erasure(composed(done.edit, latest.edit), [*done.references, *latest.references], rank=rank)
        return done

    return erase_all
