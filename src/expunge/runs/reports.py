"""Auditing saved files, and writing or reopening the report."""

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError

from .. import processes
from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.copies import unaudited_copies
from ..checkpoints.edit import same_weights
from ..errors import InputError
from ..evaluation.result import Evaluation, evaluate_cases
from ..evaluation.verdicts import EXIT_CODES, NOT_TRIED, assess_copies
from ..files import write_text
from ..models.denoiser import Denoiser
from ..models.loading import load_model, unchanged_parts
from ..progress import say
from ..records.formats import FORMATS, read_record
from ..records.ledger import Takedown
from ..records.report import Advice, Finding, ModelRecord, Report, Verdict, worst
from ..records.thumbnails import without_images
from ..report.advice import Commands, advise
from ..report.page import render_audit
from ..settings.layers import OWN_FILE, in_use, overruled, select
from ..settings.schema import Effort, Exposure
from ..settings.strength import caveats, eases_a_pass
from ..tables import one_line
from ..training.case import Case
from ..version import __version__
from . import images
from .estimates import Estimate
from .history import SKIPPED, Cases, History
from .run import Run
from .takedowns import Records

RECORD, PAGE = "report.json", "report.html"
PAGES = {PAGE: True, "report-no-pictures.html": False}
OLD_AUDIT = "This audit was made by expunge 0.1.0, which tried no other styles and had one judge. Audit the model anew."


@dataclass(frozen=True)
class AuditResult:
    """`findings`, `figures`, `caveats` and `verdicts` are as in an `Evaluation`. `advice` says what to do next."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    figures: dict[str, float | None]
    report_html: Path
    report_json: Path
    estimate: Estimate | None = None  # after a dry run, which tests and writes nothing
    caveats: tuple[str, ...] = ()
    verdicts: Mapping[Exposure, Verdict] = field(default_factory=dict)
    advice: Advice | None = None

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


@dataclass(frozen=True)
class Audit:
    """Of the files of `erased`, against those of `original`. `sections` are the settings that the run read."""

    run: Run
    original: Checkpoint
    erased: Checkpoint
    history: History
    effort: Effort
    sections: Sequence[str]
    commands: Commands
    exposure: Exposure
    keeps_images: bool

    def stored(self) -> AuditResult | None:
        """The finished report, provided that it speaks of these very bytes and of what is asked now."""
        if not (file := self.run.folder / RECORD).exists():
            return None
        report = read_report(file)
        asked = _under(report, self.exposure, self.commands, file)
        held = asked.verdict == "held"
        if report.erased.sha256 != self.erased.sha256 or (held and unaudited_copies(self.erased)):
            raise InputError(f"{self.erased.name} has changed since {file} was written; audit it anew")
        now = asdict(self.run.settings)
        unasked = select(
            report.settings, lambda name, key, value: eases_a_pass(name, key, value) and value != now[name][key]
        )
        if held and (keys := [f"{name}.{key}" for name, values in unasked.items() for key in values]):
            raise InputError(f"the pass in {file} rests on the model's own {keys[0]}; audit it anew")
        if self.keeps_images and not (self.run.folder / images.FOLDER / images.INDEX).exists():
            raise InputError(f"the audit in {self.run.folder} kept no images; audit the model anew, in another folder")
        if processes.leads() and not all((self.run.folder / name).exists() for name in PAGES):
            _write_pages(report, self.run.folder)
        return _result(asked, self.run.folder)

    def carry_out(self, cases: Cases, seed: int, ticket: str, erasure: dict[str, Any] | None = None) -> AuditResult:
        """Reload the saved bytes, evaluate them, and write the report."""
        settings, history, folder = self.run.settings, self.history, self.run.folder
        if self.keeps_images:
            images.check_keeping(folder, cases.all)
        if ignored := overruled(self.original.home):
            say(f"The audit keeps its own {', '.join(ignored)}: a model's {OWN_FILE} may not weaken it")
        shared = unchanged_parts(self.erased, self.original, cases.new[0].studio.model) if cases.new else {}
        model = load_model(self.erased, settings.hardware, settings.views, shared)
        takedowns = Records(self.erased, history.records.offered).takedowns()
        found = evaluate_cases(
            cases.new,
            model,
            self.effort,
            earlier=cases.earlier,
            first=cases.first,
            unnamed=unnamed_concepts(takedowns, len(cases.all)),
            exposure=self.exposure,
        )
        copies = unaudited_copies(self.erased)
        concepts = [each.with_finding(assess_copies(copies)) if copies else each for each in found.concepts]
        same_kind = self.erased.prediction_type == self.original.prediction_type
        report = Report(
            format=FORMATS["report"],
            verdict=worst(each.verdict for each in concepts),
            caveats=[*found.caveats, *history.not_tried],
            pictures=all(case.shows_images for case in cases.all),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            ticket=ticket,
            concepts=concepts,
            not_tried=[*history.not_tried, *NOT_TRIED[self.erased.medium]],
            original=_model_record(self.original),
            erased=_model_record(self.erased),
            first=_model_record(history.first) if history.first else None,
            identical=same_kind and same_weights(self.original.all_tensors(), self.erased.all_tensors()),
            ledger=takedowns or history.takedowns,
            erasure=erasure,
            seed=seed,
            effort=self.effort,
            settings={k: v for k, v in in_use(settings, self.erased.family).items() if k in self.sections},
            environment=_environment(model),
            exposure=self.exposure,
        )
        if self.keeps_images:
            images.keep_images(folder, [case for case in cases.all if isinstance(case, Case)], found, self.commands)
        report = replace(report, advice=advise(report, self.commands))
        return processes.by_leader(lambda: write_report(report, folder))


def unnamed_concepts(takedowns: Sequence[Takedown], audited: int) -> int:
    return max(0, sum(each.count for each in takedowns if each.sealed) - audited)


def read_report(file: Path) -> Report:
    stored = read_record("report", file)
    if "caveats" not in stored:
        stored["caveats"] = caveats(stored["settings"], stored["effort"])
        stored["caveats"] += [each for each in stored["not_tried"] if each == SKIPPED]
    if stored["format"] == 1 and stored["erased"]["family"] != "zero123":
        stored["caveats"].insert(0, OLD_AUDIT)
    try:
        return TypeAdapter(Report).validate_python(stored)
    except ValidationError as error:
        raise InputError(f"cannot read {file}: {one_line(error)}") from error


def write_report(report: Report, folder: Path) -> AuditResult:
    _write_pages(report, folder)
    record = asdict(report) if report.pictures else without_images(asdict(report))
    write_text(folder / RECORD, json.dumps(record, indent=1, ensure_ascii=False) + "\n")  # marks the end
    return _result(report, folder)


def _under(report: Report, exposure: Exposure, commands: Commands, file: Path) -> Report:
    if exposure == report.exposure or report.erased.family == "zero123":
        return report
    if not all(each.exposures for each in report.concepts):
        raise InputError(f"{file} has no verdict for the exposure '{exposure}'; audit the model anew")
    concepts = [each.under(exposure) for each in report.concepts]
    other = replace(report, verdict=worst(each.verdict for each in concepts), concepts=concepts, exposure=exposure)
    return replace(other, advice=advise(other, commands))


def _write_pages(report: Report, folder: Path) -> None:
    for name, with_images in PAGES.items():
        write_text(folder / name, render_audit(report, with_images))


def _result(report: Report, folder: Path) -> AuditResult:
    found, files = Evaluation(report.concepts), (folder / PAGE, folder / RECORD)
    return AuditResult(
        found.verdict, found.findings, found.figures, *files, None, tuple(report.caveats), found.verdicts, report.advice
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
