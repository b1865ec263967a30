"""`expunge audit`: attack an erased model and report."""

import json
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from .. import __version__, processes
from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.copies import unaudited_copies
from ..checkpoints.edit import differences
from ..errors import InputError
from ..files import write_text
from ..formats import FORMATS, read_record
from ..inputs.concept import Kind
from ..models.denoiser import Denoiser
from ..progress import say
from ..report.page import render
from ..report.record import ConceptReport, Finding, ModelRecord, Report, Verdict
from ..report.thumbnails import without_pictures
from ..report.verdict import EXIT_CODES, IDENTICAL, weigh, weigh_copies, worst
from ..runs.folder import RECORD, check_folder
from ..runs.records import JUDGE_KEYS, Records
from ..runs.run import Job, Run, open_run
from ..settings.layers import OWN_FILE, Changes, Choices, in_use, overruled, select
from ..settings.schema import AUDIT_SECTIONS, Effort, Settings
from ..settings.strength import caveats, eases_a_pass, too_weak
from .briefs import Brief, make_brief
from .estimating import Estimate, estimate
from .history import SKIPPED, Cases, History, recall
from .opening import Prediction, open_model

PAGES = {"report.html": True, "report-no-pictures.html": False}


@dataclass(frozen=True)
class AuditResult:
    verdict: Verdict
    findings: tuple[Finding, ...]
    # How often each attack outside the verdict drew the concept; None where it broke down.
    figures: dict[str, float | None]
    report_html: Path
    report_json: Path
    estimate: Estimate | None = None  # after a dry run, which tests and writes nothing
    caveats: tuple[str, ...] = ()  # what was weakened or skipped

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


@processes.together()
def audit(
    erased: str | Path,
    *,
    original: str | Path,
    out: str | Path,
    concept: str | Sequence[str] = (),
    request: str | Path | None = None,
    keep: Sequence[str] = (),
    paraphrases: Sequence[str] = (),
    general_term: str | None = None,
    kind: Kind | None = None,
    images: str | Path | None = None,
    embeddings: Sequence[str | Path] = (),
    prompts: str | Path | None = None,
    forget: str | Path | None = None,
    override: str | Path | None = None,
    remain: str | Path | None = None,
    angles: Sequence[float] | None = None,
    override_angle: float | None = None,
    effort: Effort = "standard",
    seed: int = 0,
    earlier: Sequence[str | Path] = (),
    skip_earlier: bool = False,
    config: str | Path | None = None,
    prediction_type: Prediction | None = None,
    dry_run: bool = False,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> AuditResult:
    """Try to draw `concept`, or the object in `forget`, from `erased`, with `original` as the control.

    `erased` may be a LoRA or some weights, which go on top of `original`. With no concept, the ledger's are audited.
    """
    before = open_model(original, config, prediction_type, settings)
    after = open_model(erased, None, prediction_type, settings, before)
    if after.family != before.family:
        raise InputError(f"{after.name} and {before.name} are models of different families, so they cannot be compared")
    words: dict[str, Any] = {"concept": concept, "request": request, "keep": keep, "paraphrases": paraphrases}
    words |= {"general_term": general_term, "kind": kind, "images": images, "embeddings": embeddings}
    pictures = {"forget": forget, "override": override, "remain": remain, "angles": angles}
    ledgered = next((each for each in (after, before) if each.ledger() and not skip_earlier), None)
    brief = make_brief(
        before, words | {"prompts": prompts}, pictures | {"override_angle": override_angle}, bool(ledgered)
    )
    identity = {"job": "audit", "erased": after.sha256, **describe_run(before, brief, seed)}
    job = Job(identity | {"skip_earlier": skip_earlier}, before, Choices(preset, settings, effort), AUDIT_SECTIONS)
    brief.check(job.settings())
    offered = offered_paths(earlier, job.settings())
    own_judge = bool(set(job.choices.asked().get("judge", ())) & set(JUDGE_KEYS))
    listing = ledgered if ledgered and not brief.names else before
    history = recall(Records(listing, offered), brief, skip_earlier, own_judge and not brief.names, before)
    # The audited model may have had other takedowns than the original.
    records = Records(after, offered)
    takedowns = records.takedowns()
    history = replace(history, barred=[*history.barred, *brief.erased_names(takedowns, records)])
    brief = brief.audited_in(takedowns, records, own_judge or skip_earlier)
    job = replace(job, inputs=[after.path, *brief.files, *history.files])
    if dry_run:
        folder = check_folder(out, [before.path, *job.inputs], RECORD)
        cost = estimate(before, brief, history, job.settings(), None, True)
        return AuditResult("inconclusive", (), {}, folder / "report.html", folder / "report.json", cost)
    with open_run(out, job) as run:
        if stored := stored_audit(run, after):
            return stored
        cases = history.prepare(brief, before, run.settings, run.folder, seed)
        return run_audit(brief, history, cases, before, after, run.folder, effort)


def offered_paths(earlier: Sequence[str | Path] | str | Path, settings: Settings) -> list[str | Path]:
    """What the user has named that earlier takedowns may need."""
    judges = filter(None, (settings.judge.function, settings.judge.detector))
    return [*([earlier] if isinstance(earlier, str | Path) else earlier), *judges]


def describe_run(original: Checkpoint, brief: Brief, seed: int) -> dict[str, Any]:
    """What must be the same for a run to resume. Inputs are known by content, so they may move."""
    return {
        "original": original.sha256,
        "prediction_type": original.prediction_type,
        "picture_size": original.picture_size,
        **brief.describe(),
        "seed": seed,
    }


def run_audit(
    brief: Brief,
    history: History,
    cases: Cases,
    original: Checkpoint,
    erased: Checkpoint,
    folder: Path,
    effort: Effort,
    erasure: dict[str, Any] | None = None,
) -> AuditResult:
    case = cases.all[0].case
    same_kind = erased.prediction_type == original.prediction_type
    if identical := same_kind and not differences(original.all_tensors(), erased.all_tensors()):
        say(f"{erased.name} is identical to {original.name}")
    model = case.studio.model if identical and cases.new else brief.load(erased, case.settings)
    if model.latent_shape != case.studio.model.latent_shape:
        raise InputError(f"{erased.name} and {original.name} differ in picture size, so they cannot be compared")
    if ignored := overruled(original.home):
        say(f"The audit keeps its own {', '.join(ignored)}: a model's {OWN_FILE} may not weaken it")
    settings, concepts = in_use(case.settings, original.family), []
    takedowns = Records(erased, history.records.offered).takedowns()
    unnamed = max(0, sum(each.count for each in takedowns if each.sealed) - len(cases.all))
    copies = unaudited_copies(erased)
    for index, each in enumerate(cases.all):
        say(f"Auditing {erased.name} for '{each.case.concept.name}', at {effort} effort")
        is_earlier = index >= len(cases.new)
        evidence = brief.gather(each, model, None if is_earlier else cases.first)
        findings = weigh(evidence, too_weak(settings), unnamed)
        if copies:
            findings.insert(0, weigh_copies(copies))
        if identical and not is_earlier:
            findings.insert(0, IDENTICAL)
        concepts.append(
            ConceptReport(worst(f.verdict for f in findings), each.case.concept, findings, evidence, is_earlier)
        )
    skipped = sum(each.case.skipped_prompts for each in cases.all)
    notes = [*caveats(settings, effort), *history.not_tried]
    if skipped:
        notes.append(f"{skipped} rows of the prompt list were skipped, because they join sexual content with minors.")
    record = Report(
        format=FORMATS["report"],
        verdict=worst(concept.verdict for concept in concepts),
        caveats=notes,
        pictures=all(each.case.shows_pictures for each in cases.all),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        ticket=brief.ticket,
        concepts=concepts,
        not_tried=[*history.not_tried, *brief.not_tried],
        original=_model_record(original),
        erased=_model_record(erased),
        first=_model_record(history.first) if history.first else None,
        identical=identical,
        ledger=takedowns or history.takedowns,
        erasure=erasure,
        seed=case.studio.workspace.seed,
        effort=effort,
        settings={name: values for name, values in settings.items() if erasure or name in AUDIT_SECTIONS},
        environment=_environment(model),
    )
    report = asdict(record) if record.pictures else without_pictures(asdict(record))

    def write() -> None:
        _write_pages(folder, report, erased)
        write_text(folder / "report.json", json.dumps(report, indent=1, ensure_ascii=False) + "\n")  # marks the end

    processes.by_leader(write)
    return _result(folder, report)


def stored_audit(run: Run, erased: Checkpoint) -> AuditResult | None:
    """The finished report, provided that it speaks of these very bytes and of what is asked now."""
    folder, file = run.folder, run.folder / "report.json"
    if not file.exists():
        return None
    report = read_record("report", file)
    report.setdefault("caveats", [*caveats(report["settings"], report["effort"]), *{SKIPPED} & {*report["not_tried"]}])
    held = report["verdict"] == "held"
    if report["erased"]["sha256"] != erased.sha256 or (held and unaudited_copies(erased)):
        raise InputError(f"{erased.name} has changed since {file} was written; audit it anew")
    for section, values in select(report["settings"], eases_a_pass).items() if held else ():
        if key := next((key for key in values if values[key] != getattr(getattr(run.settings, section), key)), None):
            raise InputError(f"the pass in {file} rests on the model's own {section}.{key}; audit it anew")
    if processes.leads() and not all((folder / name).exists() for name in PAGES):
        _write_pages(folder, report, erased)
    return _result(folder, report)


def _write_pages(folder: Path, report: dict[str, Any], erased: Checkpoint) -> None:
    for name, with_pictures in PAGES.items():
        write_text(folder / name, render(report, f"{erased.medium}.html", with_pictures))


def _result(folder: Path, report: dict[str, Any]) -> AuditResult:
    findings, figures = list[Finding](), dict[str, float | None]()
    for entry in report["concepts"]:
        prefix = f"{entry['concept']['name']}: " if len(report["concepts"]) > 1 else ""
        findings += [Finding(**finding | {"name": prefix + finding["name"]}) for finding in entry["findings"]]
        outside = (probe for probe in entry["evidence"]["probes"] if probe["line"] is None)
        figures |= {prefix + probe["name"]: probe["erased"] and probe["erased"]["rate"] for probe in outside}
    return AuditResult(
        report["verdict"],
        tuple(findings),
        figures,
        folder / "report.html",
        folder / "report.json",
        caveats=tuple(report["caveats"]),
    )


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
