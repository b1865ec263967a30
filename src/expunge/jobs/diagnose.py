"""`expunge diagnose`: the SuMa paper's observations, for one concept."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ..erasers.suma.diagnostics import observe
from ..files import write_text
from ..formats import FORMATS, read_record
from ..inputs.concept import Kind, make_request
from ..report.page import render
from ..report.thumbnails import thumbnail, without_pictures
from ..runs.run import Job, open_run
from ..settings.layers import Changes, Choices
from .audit import describe_run
from .briefs import TextBrief
from .opening import Prediction, open_model
from .preparing import require_judge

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
    """Invert and remove `concept` round by round, and write how its tokens lie. No model or token is saved."""
    checkpoint = open_model(model, config, prediction_type, settings)
    checkpoint.require("text")
    brief = TextBrief([make_request(concept, general_term=general_term, kind=kind, images=images)])
    identity = {"job": "diagnose", **describe_run(checkpoint, brief, seed)}
    job = Job(identity, checkpoint, Choices(preset, settings), SECTIONS, brief.files)
    brief.check(job.settings())
    with open_run(out, job) as run:
        page, record = run.folder / "diagnosis.html", run.folder / "diagnosis.json"
        if not record.exists():
            (prepared,) = brief.prepare(checkpoint, run.settings, run.folder, seed)
            require_judge(prepared, f"cannot study '{concept}' in {checkpoint.name}")
            case = prepared.case
            found = {"format": FORMATS["diagnosis"], "model": checkpoint.name, "concept": asdict(case.concept)}
            found |= {"base": run.settings.suma.base, "pictures": case.shows_pictures}
            found["rounds"] = [asdict(each, dict_factory=_shown) for each in observe(case)]
            write_text(record, json.dumps(found if case.shows_pictures else without_pictures(found), indent=1) + "\n")
        write_text(page, render(read_record("diagnosis", record), "diagnosis.html"))
        return DiagnoseResult(page, record)


def _shown(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: list(map(thumbnail, value)) if isinstance(value, Tensor) else value for name, value in items}
