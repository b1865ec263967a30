"""`expunge inspect`: say what a model is, without loading it."""

from dataclasses import dataclass
from pathlib import Path

from ..checkpoints.folder import open_checkpoint
from ..inputs.task import Example, listed_tasks
from ..inputs.vocabulary import Term, listed_terms


@dataclass(frozen=True)
class Inspection:
    path: Path
    family: str
    prediction_type: str
    picture_size: int
    megabytes: float
    sha256: str
    concepts: tuple[Term, ...]
    tasks: tuple[Example, ...]


def inspect(model: str | Path) -> Inspection:
    checkpoint = open_checkpoint(model)
    return Inspection(
        path=checkpoint.path,
        family=checkpoint.family,
        prediction_type=checkpoint.prediction_type,
        picture_size=checkpoint.picture_size,
        megabytes=round(sum((checkpoint.path / file).stat().st_size for file in checkpoint.files) / 1e6, 1),
        sha256=checkpoint.sha256,
        concepts=tuple(listed_terms(checkpoint.path)),
        tasks=tuple(listed_tasks(checkpoint.path)),
    )
