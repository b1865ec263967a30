"""`expunge diagnose`: the SuMa paper's observations, for one concept."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ..erasers.suma.diagnostics import observe
from ..files import write_text
from ..inputs.concept import Kind
from ..models.loading import load_model
from ..models.opening import Prediction, open_model
from ..planning import make_cases
from ..planning.calibration import require_judge
from ..records.formats import FORMATS, read_record
from ..records.thumbnails import thumbnail, without_images
from ..report.page import render
from ..runs.folder import WORK
from ..runs.requests import checked_request, identity_of
from ..runs.run import Job, open_run
from ..settings.layers import Changes, Choices, resolve
from ..training.cache import Cache
from ..training.case import Case

SECTIONS = ("hardware", "sampling", "judge", "ca", "esd", "uce", "inversion", "suma", "sensitive")


@dataclass(frozen=True)
class DiagnoseResult:
    report_html: Path
    report_json: Path


def diagnose(
    model: str | Path,
    *,
    concept: str,
    out: str | Path,
    general_term: str | None = None,
    kind: Kind | None = None,
    images: str | Path | None = None,
    seed: int = 0,
    config: str | Path | None = None,
    prediction_type: Prediction | None = None,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> DiagnoseResult:
    """Invert and remove `concept` round by round, and write how its tokens lie. No model or token is saved.

    Args:
        model: A bundled model's name, a checkpoint file, a diffusers folder or a hub id.
        concept: As a prompt would name it.
        out: A new or empty folder. Called again with the same one, it resumes.
        general_term: What the concept is a kind of.
        kind: "object" or "style".
        images: A folder of four or more images of the concept.
        seed: Seeds every random choice.
        config: For a single file of no standard architecture, its diffusers folder.
        prediction_type: "epsilon" or "v_prediction", in place of what the files state.
        preset: "paper", or a TOML file of settings.
        settings: Changes by section, such as `{"sampling": {"steps": 30}}`.
    """
    checkpoint = open_model(model, config, prediction_type, settings)
    checkpoint.require("text")
    options = {"concept": [concept], "general_term": general_term, "kind": kind, "images": images}
    request = checked_request(checkpoint, options, resolve(checkpoint.home, preset, settings, family=checkpoint.family))
    identity = {"job": "diagnose", **identity_of(checkpoint, request, seed)}
    with open_run(out, Job(identity, checkpoint, Choices(preset, settings), SECTIONS, request.files)) as run:
        page, record = run.folder / "diagnosis.html", run.folder / "diagnosis.json"
        if not record.exists():
            loaded = load_model(checkpoint, run.settings.hardware)
            (case,) = make_cases(loaded, request, run.settings, Cache(run.folder / WORK, seed, loaded.device))
            assert isinstance(case, Case)
            require_judge(case.check, f"cannot study '{concept}' in {checkpoint.name}")
            found = {"format": FORMATS["diagnosis"], "model": checkpoint.name, "concept": asdict(case.concept)}
            found |= {"base": run.settings.suma.base, "pictures": case.shows_images}
            found["rounds"] = [asdict(each, dict_factory=_shown) for each in observe(case)]
            write_text(record, json.dumps(found if case.shows_images else without_images(found), indent=1) + "\n")
        write_text(page, render(read_record("diagnosis", record), "diagnosis.html"))
        return DiagnoseResult(page, record)


def _shown(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: list(map(thumbnail, value)) if isinstance(value, Tensor) else value for name, value in items}
