"""Auditing saved files, and writing or reopening the report."""

import json
import platform
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter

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
from ..records.report import ConceptReport, Finding, ModelRecord, Report, Verdict
from ..records.thumbnails import without_images
from ..report.page import render
from ..settings.layers import OWN_FILE, in_use, overruled, select
from ..settings.schema import AUDIT_SECTIONS, Effort
from ..settings.strength import caveats, eases_a_pass
from ..version import __version__
from .estimates import Estimate
from .history import SKIPPED, Cases, History
from .run import Run
from .takedowns import Records

RECORD, PAGE = "report.json", "report.html"
PAGES = {PAGE: True, "report-no-pictures.html": False}


@dataclass(frozen=True)
class AuditResult:
    """`findings`, `figures` and `caveats` are as in an `Evaluation`."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    figures: dict[str, float | None]
    report_html: Path
    report_json: Path
    estimate: Estimate | None = None  # after a dry run, which tests and writes nothing
    caveats: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


@dataclass(frozen=True)
class Audit:
    """Of the files of `erased`, against those of `original`."""

    run: Run
    original: Checkpoint
    erased: Checkpoint
    history: History
    effort: Effort

    def stored(self) -> AuditResult | None:
        """The finished report, provided that it speaks of these very bytes and of what is asked now."""
        if not (file := self.run.folder / RECORD).exists():
            return None
        report = read_record("report", file)
        if "caveats" not in report:
            report["caveats"] = caveats(report["settings"], report["effort"])
            report["caveats"] += [each for each in report["not_tried"] if each == SKIPPED]
        held = report["verdict"] == "held"
        if report["erased"]["sha256"] != self.erased.sha256 or (held and unaudited_copies(self.erased)):
            raise InputError(f"{self.erased.name} has changed since {file} was written; audit it anew")
        now = asdict(self.run.settings)
        unasked = select(
            report["settings"], lambda name, key, value: eases_a_pass(name, key, value) and value != now[name][key]
        )
        if held and (keys := [f"{name}.{key}" for name, values in unasked.items() for key in values]):
            raise InputError(f"the pass in {file} rests on the model's own {keys[0]}; audit it anew")
        if processes.leads() and not all((self.run.folder / name).exists() for name in PAGES):
            self._write_pages(report)
        return self._result(TypeAdapter(list[ConceptReport]).validate_python(report["concepts"]), report["caveats"])

    def carry_out(self, cases: Cases, seed: int, ticket: str, erasure: dict[str, Any] | None = None) -> AuditResult:
        """Reload the saved bytes, evaluate them, and write the report."""
        settings, history = self.run.settings, self.history
        if ignored := overruled(self.original.home):
            say(f"The audit keeps its own {', '.join(ignored)}: a model's {OWN_FILE} may not weaken it")
        shared = unchanged_parts(self.erased, self.original, cases.new[0].studio.model) if cases.new else {}
        model = load_model(self.erased, settings.hardware, settings.views, shared)
        takedowns = Records(self.erased, history.records.offered).takedowns()
        unnamed = max(0, sum(each.count for each in takedowns if each.sealed) - len(cases.all))
        found = evaluate_cases(cases.new, model, self.effort, earlier=cases.earlier, first=cases.first, unnamed=unnamed)
        copies = unaudited_copies(self.erased)
        concepts = [each.with_finding(assess_copies(copies)) if copies else each for each in found.concepts]
        found = replace(found, concepts=concepts, caveats=[*found.caveats, *history.not_tried])
        same_kind = self.erased.prediction_type == self.original.prediction_type
        record = Report(
            format=FORMATS["report"],
            verdict=found.verdict,
            caveats=list(found.caveats),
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
            settings={k: v for k, v in in_use(settings, self.erased.family).items() if erasure or k in AUDIT_SECTIONS},
            environment=_environment(model),
        )
        processes.by_leader(lambda: self._write(asdict(record) if record.pictures else without_images(asdict(record))))
        return self._result(concepts, record.caveats)

    def _write(self, report: dict[str, Any]) -> None:
        self._write_pages(report)
        write_text(self.run.folder / RECORD, json.dumps(report, indent=1, ensure_ascii=False) + "\n")  # marks the end

    def _write_pages(self, report: dict[str, Any]) -> None:
        for name, with_images in PAGES.items():
            write_text(self.run.folder / name, render(report, f"{self.erased.medium}.html", with_images))

    def _result(self, concepts: list[ConceptReport], notes: list[str]) -> AuditResult:
        found, folder = Evaluation(concepts), self.run.folder
        return AuditResult(
            found.verdict, found.findings, found.figures, folder / PAGE, folder / RECORD, None, tuple(notes)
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
