"""The judges that an audit has beside the one that guides the eraser, and the images on which all were checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..records.report import JudgeCheck
from .images import Generated
from .judge import Judge


@dataclass(frozen=True)
class Calibration:
    """Images from the original model. Each set is made when it is first asked for."""

    references: Callable[[], Sequence[Generated]]
    checks: Callable[[], Mapping[str, Generated]]


@dataclass(frozen=True)
class Panel:
    judges: Sequence[Judge] = ()
    checks: Sequence[JudgeCheck] = ()  # of those judges
    passed_over: Sequence[str] = ()  # a sentence for each judge that was tried, and is not used
    calibration: Calibration | None = None
