"""`expunge inspect`: say what a model is."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..checkpoints.opening import open_checkpoint
from ..inputs.task import Example, listed_tasks
from ..inputs.vocabulary import Term, listed_terms
from ..models.opening import Prediction, with_prediction
from ..records.ledger import Takedown
from ..runs.takedowns import Records


@dataclass(frozen=True)
class Inspection:
    path: Path
    family: str
    prediction_type: str
    prediction_shown_by: str
    precision: str  # of most of the UNet
    picture_size: int
    megabytes: float
    sha256: str
    other_copies: tuple[str, ...]  # of the weights, which no erased model keeps
    ledger: tuple[Takedown, ...]
    concepts: tuple[Term, ...]
    tasks: tuple[Example, ...]


def inspect(
    model: str | Path, *, config: str | Path | None = None, prediction_type: Prediction | None = None
) -> Inspection:
    """Say what a model is. It is loaded only if it takes a test to tell its prediction type.

    Args:
        model: A bundled model's name, a checkpoint file, a diffusers folder or a hub id.
        config: For a single file of no standard architecture, its diffusers folder.
        prediction_type: "epsilon" or "v_prediction", in place of what the files state.
    """
    checkpoint = open_checkpoint(model, config, prediction_type)
    if not checkpoint.prediction_type:
        checkpoint = with_prediction(checkpoint)
    precisions = Counter(str(tensor.dtype) for tensor in checkpoint.tensors("unet").values() if tensor.ndim > 1)
    return Inspection(
        path=checkpoint.path,
        family=checkpoint.family,
        prediction_type=checkpoint.prediction_type or "unknown",
        prediction_shown_by=checkpoint.prediction_source or "nothing: choose --prediction-type",
        precision=max(precisions, key=precisions.__getitem__, default="").removeprefix("torch."),
        picture_size=checkpoint.image_size,
        megabytes=round(checkpoint.size / 1e6, 1),
        sha256=checkpoint.sha256,
        other_copies=tuple(checkpoint.other_copies()),
        ledger=tuple(Records(checkpoint).takedowns()),
        concepts=tuple(listed_terms(checkpoint.home)),
        tasks=tuple(listed_tasks(checkpoint.home)),
    )
