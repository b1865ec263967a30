"""`expunge threshold`: choose the angle within which views may skip more steps."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from ..errors import InputError
from ..files import write_text
from ..formats import FORMATS, read_record
from ..multiview.benefit import study
from ..report.page import render
from ..settings.layers import Changes, Choices, resolve
from .opening import Prediction, open_model
from .picture_run import picture_run


@dataclass(frozen=True)
class ThresholdResult:
    threshold: float
    report_html: Path
    report_json: Path


def threshold(
    model: str | Path,
    *,
    image: str | Path,
    out: str | Path,
    seed: int = 0,
    config: str | Path | None = None,
    prediction_type: Prediction | None = None,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> ThresholdResult:
    """Measure skipped against full sampling of the object in `image`, and write the tables and plots in `out`."""
    checkpoint = open_model(model, config, prediction_type, settings)
    chosen = resolve(checkpoint.home, preset, settings, family=checkpoint.family)
    # The question is put for training, so the steps are those that `sfd` samples with.
    sampling = {**(settings or {}).get("sampling", {}), "sampler": "ddim", "steps": chosen.sfd.steps}
    choices = Choices(preset, {**(settings or {}), "sampling": sampling})
    if round(chosen.skipping.near * chosen.sfd.steps) <= round(chosen.skipping.far * chosen.sfd.steps):
        raise InputError("a threshold matters only if --skipping.near skips more steps than --skipping.far")
    with picture_run({"job": "threshold"}, checkpoint, image, choices, out, seed) as run:
        page, record = run.folder / "threshold.html", run.folder / "threshold.json"
        if not record.exists():
            found = asdict(study(run.studio, run.picture, run.settings.skipping))
            names = {"format": FORMATS["threshold study"], "model": checkpoint.name, "picture": Path(image).name}
            write_text(record, json.dumps(names | found, indent=1) + "\n")
        stored = read_record("threshold study", record)
        write_text(page, render(stored, "threshold.html"))
        return ThresholdResult(stored["threshold"], page, record)
