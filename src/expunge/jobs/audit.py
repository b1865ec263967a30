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
from ..inputs.concept import Kind
from ..models.denoiser import Denoiser
from ..progress import say
from ..report.page import render
from ..report.record import FORMAT, ConceptReport, Finding, ModelRecord, Report, Verdict
from ..report.verdict import EXIT_CODES, weigh, worst
from ..settings.layers import Changes, in_use, resolve
from ..settings.schema import AUDIT_SECTIONS, Effort, Settings
from .briefs import Brief, make_brief
from .preparing import Prepared
from .run_folder import run_folder


@dataclass(frozen=True)
class AuditResult:
    verdict: Verdict
    findings: tuple[Finding, ...]
    # How often each attack outside the verdict drew the concept; None where it broke down.
    figures: dict[str, float | None]
    report_html: Path
    report_json: Path

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


def audit(
    erased: str | Path,
    *,
    original: str | Path,
    out: str | Path,
    concept: str | Sequence[str] = (),
    keep: Sequence[str] = (),
    paraphrases: Sequence[str] = (),
    general_term: str | None = None,
    kind: Kind | None = None,
    images: str | Path | None = None,
    embeddings: Sequence[str | Path] = (),
    forget: str | Path | None = None,
    override: str | Path | None = None,
    remain: str | Path | None = None,
    angles: Sequence[float] | None = None,
    override_angle: float | None = None,
    effort: Effort = "standard",
    seed: int = 0,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> AuditResult:
    """Try to draw `concept`, or the object in `forget`, from `erased`, with `original` as the control."""
    before, after = open_checkpoint(original), open_checkpoint(erased)
    words: dict[str, Any] = {"concept": concept, "keep": keep, "paraphrases": paraphrases, "general_term": general_term}
    words |= {"kind": kind, "images": images, "embeddings": embeddings}
    pictures = {"forget": forget, "override": override, "remain": remain}
    brief = make_brief(before, words, pictures | {"angles": angles, "override_angle": override_angle})
    if after.family != before.family:
        raise InputError(f"{after.name} and {before.name} are models of different families, so they cannot be compared")
    chosen = resolve(before.path, preset, settings, effort, before.family)
    identity = {"job": "audit", "erased": after.sha256, **describe_run(before, brief, chosen, seed)}
    with run_folder(out, identity, [before.path, after.path, *brief.files]) as folder:
        return stored_audit(folder, after) or run_audit(
            brief, brief.prepare(before, chosen, folder, seed), before, after, folder, effort
        )


def describe_run(original: Checkpoint, brief: Brief, settings: Settings, seed: int) -> dict[str, Any]:
    """What must be the same for a run to resume. Inputs are known by content, so they may move."""
    return {
        "original": original.sha256,
        **brief.describe(),
        "seed": seed,
        "settings": in_use(settings, original.family),
    }


def run_audit(
    brief: Brief,
    prepared: Sequence[Prepared[Any]],
    original: Checkpoint,
    erased: Checkpoint,
    folder: Path,
    effort: Effort,
    erasure: dict[str, Any] | None = None,
) -> AuditResult:
    case = prepared[0].case
    model, settings = brief.load(erased, case.settings), in_use(case.settings, original.family)
    if model.latent_shape != case.studio.model.latent_shape:
        raise InputError(f"{erased.name} and {original.name} differ in picture size, so they cannot be compared")
    concepts = []
    for each in prepared:
        say(f"Auditing {erased.name} for '{each.case.concept.name}', at {effort} effort")
        evidence = brief.auditor(each.case, model).gather(each.check)
        findings = weigh(evidence)
        concepts.append(ConceptReport(worst(f.verdict for f in findings), each.case.concept, findings, evidence))
    record = Report(
        format=FORMAT,
        verdict=worst(concept.verdict for concept in concepts),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        concepts=concepts,
        not_tried=brief.not_tried,
        original=_model_record(original),
        erased=_model_record(erased),
        erasure=erasure,
        seed=case.studio.workspace.seed,
        effort=effort,
        settings={name: values for name, values in settings.items() if erasure or name in AUDIT_SECTIONS},
        environment=_environment(model),
    )
    report = asdict(record)
    write_text(folder / "report.html", render(report, f"{erased.family}.html"))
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
        write_text(folder / "report.html", render(report, f"{erased.family}.html"))
    return _result(folder, report)


def _result(folder: Path, report: dict[str, Any]) -> AuditResult:
    findings, figures = list[Finding](), dict[str, float | None]()
    for entry in report["concepts"]:
        prefix = f"{entry['concept']['name']}: " if len(report["concepts"]) > 1 else ""
        findings += [Finding(**finding | {"name": prefix + finding["name"]}) for finding in entry["findings"]]
        outside = (probe for probe in entry["evidence"]["probes"] if probe["line"] is None)
        figures |= {prefix + probe["name"]: probe["erased"] and probe["erased"]["rate"] for probe in outside}
    return AuditResult(report["verdict"], tuple(findings), figures, folder / "report.html", folder / "report.json")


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
