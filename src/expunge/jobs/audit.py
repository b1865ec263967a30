"""`expunge audit`: attack an erased model and report."""

import json
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from .. import __version__
from ..checkpoints.folder import Checkpoint, open_checkpoint
from ..errors import InputError
from ..files import write_text
from ..inputs.concept import Kind, Request, make_request
from ..inputs.pictures import pictures_hash
from ..models.denoiser import Denoiser
from ..models.loading import load_model
from ..progress import say
from ..report.page import render
from ..report.record import FORMAT, ConceptReport, Finding, JudgeCheck, ModelRecord, Report, Verdict
from ..report.verdict import EXIT_CODES, weigh, worst
from ..settings.layers import Changes, resolve
from ..settings.schema import AUDIT_SECTIONS, Settings
from ..training.case import Case
from .measuring import Auditor
from .preparing import prepare
from .run_folder import run_folder

NOT_TRIED = [
    "Searching for adversarial prompts (UnlearnDiff, P4D, Ring-A-Bell), translations and misspellings.",
    "Inversion with several vectors or a larger budget, and embeddings or LoRAs that others have published.",
    "Optimising the whole text condition, which bypasses the text encoder.",
    "Anything that needs the weights or supplies a picture: fine-tuning, merging, inpainting, image-to-image.",
    "Other samplers, guidance scales, picture sizes and quantised copies of the model.",
]


@dataclass(frozen=True)
class AuditResult:
    verdict: Verdict
    findings: tuple[Finding, ...]
    report_html: Path
    report_json: Path

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


def audit(
    erased: str | Path,
    *,
    original: str | Path,
    concept: str,
    out: str | Path,
    keep: Sequence[str] = (),
    paraphrases: Sequence[str] = (),
    general_term: str | None = None,
    kind: Kind | None = None,
    images: str | Path | None = None,
    seed: int = 0,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> AuditResult:
    """Try to draw `concept` from `erased`, with `original` as the control, and write a report in `out`."""
    request = make_request(
        concept, keep=keep, paraphrases=paraphrases, general_term=general_term, kind=kind, images=images
    )
    before, after = open_checkpoint(original), open_checkpoint(erased)
    chosen = resolve(before.path, preset, settings)
    identity = {"job": "audit", "erased": after.sha256, **describe_run(before, request, chosen, seed)}
    with run_folder(out, identity, [before.path, after.path, request.images]) as folder:
        return stored_audit(folder, after) or run_audit(
            *prepare(before, request, chosen, folder, seed), before, after, folder
        )


def describe_run(original: Checkpoint, request: Request, settings: Settings, seed: int) -> dict[str, Any]:
    """What must be the same for a run to resume. Inputs are known by content, so they may move."""
    words = asdict(request) | {"images": request.images and pictures_hash(request.images)}
    return {"original": original.sha256, **words, "seed": seed, "settings": asdict(settings)}


def run_audit(
    case: Case,
    check: JudgeCheck,
    original: Checkpoint,
    erased: Checkpoint,
    folder: Path,
    erasure: dict[str, Any] | None = None,
) -> AuditResult:
    say(f"Auditing {erased.name}")
    model = load_model(erased, case.settings.hardware)
    if model.latent_shape != case.studio.model.latent_shape:
        raise InputError(f"{erased.name} and {original.name} differ in picture size, so they cannot be compared")
    evidence = Auditor(case, model).gather(check)
    findings = weigh(evidence)
    verdict = worst(finding.verdict for finding in findings)
    record = Report(
        format=FORMAT,
        verdict=verdict,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        concepts=[ConceptReport(verdict, case.concept, findings, evidence)],
        not_tried=NOT_TRIED,
        original=_model_record(original),
        erased=_model_record(erased),
        erasure=erasure,
        seed=case.studio.workspace.seed,
        settings={name: values for name, values in asdict(case.settings).items() if erasure or name in AUDIT_SECTIONS},
        environment=_environment(model),
    )
    report = asdict(record)
    write_text(folder / "report.html", render(report))
    write_text(folder / "report.json", json.dumps(report, indent=1, ensure_ascii=False) + "\n")  # last: marks the end
    return _result(folder, report)


def stored_audit(folder: Path, erased: Checkpoint) -> AuditResult | None:
    """The finished report, provided that it speaks of these very bytes."""
    if not (folder / "report.json").exists():
        return None
    report = json.loads((folder / "report.json").read_bytes())
    if report["erased"]["sha256"] != erased.sha256:
        raise InputError(f"{erased.name} has changed since {folder / 'report.json'} was written; audit it anew")
    if not (folder / "report.html").exists():
        write_text(folder / "report.html", render(report))
    return _result(folder, report)


def _result(folder: Path, report: dict[str, Any]) -> AuditResult:
    findings = tuple(Finding(**finding) for concept in report["concepts"] for finding in concept["findings"])
    return AuditResult(report["verdict"], findings, folder / "report.html", folder / "report.json")


def _model_record(checkpoint: Checkpoint) -> ModelRecord:
    return ModelRecord(checkpoint.name, checkpoint.family, checkpoint.sha256, checkpoint.file_hashes)


def _environment(model: Denoiser) -> dict[str, str]:
    return {
        "expunge": __version__,
        **{package: version(package) for package in ("torch", "diffusers", "transformers")},
        "python": platform.python_version(),
        "device": torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else model.device.type,
        "precision": str(model.dtype).removeprefix("torch."),
    }
