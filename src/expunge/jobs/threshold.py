"""`expunge threshold`: choose the angle within which views may skip more steps."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from ..errors import InputError
from ..files import write_text
from ..models.opening import Prediction, open_model
from ..multiview.benefit import study
from ..records.formats import FORMATS, read_record
from ..report.page import render
from ..runs.turntable import open_turntable_run
from ..settings.layers import Changes, Choices, combined, resolve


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
    """Measure skipped against full sampling of the object in `image`, and write the tables and plots in `out`.

    Args:
        model: A bundled model's name, a checkpoint file, a diffusers folder or a hub id.
        image: An image of an object, on white or transparency.
        out: A new or empty folder. Called again with the same one, it resumes.
        seed: Seeds every random choice.
        config: For a single file of no standard architecture, its diffusers folder.
        prediction_type: "epsilon" or "v_prediction", in place of what the files state.
        preset: "paper", or a TOML file of settings.
        settings: Changes by section, such as `{"sampling": {"steps": 30}}`.
    """
    checkpoint = open_model(model, config, prediction_type, settings)
    chosen = resolve(checkpoint.home, preset, settings, family=checkpoint.family)
    # The question is put for training, so the steps are those that `sfd` samples with.
    sampling = {"sampler": "ddim", "steps": chosen.sfd.steps}
    choices = Choices(preset, combined(settings or {}, {"sampling": sampling}))
    if round(chosen.skipping.near * chosen.sfd.steps) <= round(chosen.skipping.far * chosen.sfd.steps):
        raise InputError("a threshold matters only if --skipping.near skips more steps than --skipping.far")
    with open_turntable_run({"job": "threshold"}, checkpoint, image, choices, out, seed) as run:
        page, record = run.folder / "threshold.html", run.folder / "threshold.json"
        if not record.exists():
            found = asdict(study(run.studio, run.image, run.settings.skipping))
            names = {"format": FORMATS["threshold study"], "model": checkpoint.name, "picture": Path(image).name}
            write_text(record, json.dumps(names | found, indent=1) + "\n")
        stored = read_record("threshold study", record)
        write_text(page, render(stored, "threshold.html"))
        return ThresholdResult(stored["threshold"], page, record)
