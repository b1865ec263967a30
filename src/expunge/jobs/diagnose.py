"""`expunge diagnose`: the SuMa paper's observations, for one concept."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ..erasers.suma.diagnostics import observe
from ..files import write_text
from ..inputs.concept import Kind, make_request
from ..report.page import render
from ..report.thumbnails import thumbnail
from ..settings.layers import Changes, resolve
from .audit import describe_run
from .briefs import TextBrief
from .opening import Prediction, open_model
from .preparing import require_judge
from .run_folder import run_folder

FORMAT = 1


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
    chosen = resolve(checkpoint.home, preset, settings, family=checkpoint.family)
    identity = {"job": "diagnose", **describe_run(checkpoint, brief, chosen, seed)}
    with run_folder(out, identity, [checkpoint.path, *brief.files]) as folder:
        page, record = folder / "diagnosis.html", folder / "diagnosis.json"
        if not record.exists():
            (prepared,) = brief.prepare(checkpoint, chosen, folder, seed)
            require_judge(prepared, f"cannot study '{concept}' in {checkpoint.name}")
            names = {"format": FORMAT, "model": checkpoint.name, "concept": asdict(prepared.case.concept)}
            rounds = [asdict(each, dict_factory=_shown) for each in observe(prepared.case)]
            write_text(record, json.dumps(names | {"base": chosen.suma.base, "rounds": rounds}, indent=1) + "\n")
        write_text(page, render(json.loads(record.read_bytes()), "diagnosis.html"))
        return DiagnoseResult(page, record)


def _shown(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: list(map(thumbnail, value)) if isinstance(value, Tensor) else value for name, value in items}
