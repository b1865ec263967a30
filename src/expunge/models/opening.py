"""Opening a model for a job: nothing about it may be left to a guess."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.opening import open_checkpoint
from ..errors import InputError
from ..progress import say
from ..settings.layers import Changes, change
from ..settings.schema import Settings

Prediction = Literal["epsilon", "v_prediction"]


def open_model(
    model: str | PathLike[str],
    config: str | Path | None = None,
    prediction_type: Prediction | None = None,
    settings: Changes | None = None,
    original: Checkpoint | None = None,
) -> Checkpoint:
    if not isinstance(model, str | PathLike):
        raise InputError(f"give a path or a hub id; for a {type(model).__name__}, use expunge.load, fit and evaluate")
    checkpoint = open_checkpoint(
        model if isinstance(model, str) else Path(model),
        config,
        prediction_type,
        original,
        every_copy=original is not None,
    )
    if checkpoint.prediction_type:
        return checkpoint
    if original:
        checkpoint = replace(checkpoint, prediction_type=original.prediction_type, prediction_source="the original")
    elif not (checkpoint := with_prediction(checkpoint, settings)).prediction_type:
        raise InputError(
            f"nothing shows whether {checkpoint.name} predicts noise or velocity: "
            "choose --prediction-type epsilon or v_prediction"
        )
    say(f"The prediction type of {checkpoint.name} is {checkpoint.prediction_type}, by {checkpoint.prediction_source}")
    return checkpoint


def with_prediction(checkpoint: Checkpoint, settings: Changes | None = None) -> Checkpoint:
    """A test goes before a configuration, which may be that of the model that this one was tuned from."""
    from .prediction import tested_prediction  # slow to import

    if found := tested_prediction(checkpoint, change(Settings(), settings or {}).hardware):
        return replace(checkpoint, prediction_type=found, prediction_source="a test of its UNet")
    stated = checkpoint.config("scheduler").get("prediction_type", "")
    return replace(checkpoint, prediction_type=stated, prediction_source=stated and "its configuration")
