"""`expunge erase`: edit a model, save it, then audit the saved bytes."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from .. import processes
from ..api import fit_cases
from ..checkpoints.opening import open_checkpoint
from ..erasers import find_method
from ..errors import InputError
from ..evaluation.result import check_exposure
from ..inputs.concept import Kind
from ..models.opening import Prediction, open_model
from ..records.report import Verdict
from ..runs import reports
from ..runs.commands import commands_for
from ..runs.estimates import Estimate, estimate
from ..runs.exports import Export, Form, check_exports, write_export
from ..runs.folder import RECORD, check_folder
from ..runs.history import Cases, recall
from ..runs.images import check_keeping
from ..runs.reports import Audit, AuditResult
from ..runs.requests import checked_request, identity_of, offered_paths
from ..runs.run import Job, open_run
from ..runs.saving import ERASURE, Saver
from ..runs.takedowns import Records
from ..settings.layers import Changes, Choices, resolve
from ..settings.schema import AUDIT_SECTIONS, DEFAULT_METHOD, Effort, Exposure
from ..training.case import Case


@dataclass(frozen=True)
class EraseResult:
    model: Path
    audit: AuditResult | None
    exports: tuple[Export, ...] = field(default=(), kw_only=True)
    estimate: Estimate | None = field(default=None, kw_only=True)  # after a dry run, which writes nothing

    @property
    def verdict(self) -> Verdict | None:
        return self.audit.verdict if self.audit else None


@processes.together()
def erase(
    model: str | Path,
    *,
    out: str | Path,
    concept: str | Sequence[str] = (),
    request: str | Path | None = None,
    replace_with: str | None = None,
    keep: Sequence[str] = (),
    paraphrases: Sequence[str] = (),
    descriptions: Sequence[str] = (),
    drop: Sequence[str] = (),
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
    method: str = DEFAULT_METHOD,
    effort: Effort = "standard",
    exposure: Exposure = "embeddings",
    keep_images: bool = False,
    seed: int = 0,
    audit: bool = True,
    export: Form | Sequence[Form] = (),
    lora_rank: int = 32,
    public_ledger: bool = False,
    earlier: Sequence[str | Path] = (),
    skip_earlier: bool = False,
    config: str | Path | None = None,
    prediction_type: Prediction | None = None,
    dry_run: bool = False,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> EraseResult:
    """Load a model, fit an erasure, save it, then reload and evaluate the saved bytes.

    Args:
        model: "demo", "demo-3d", a checkpoint file, a diffusers folder or a hub id. For a pipeline, use `fit`.
        out: A new or empty folder. Called again with the same one, it resumes.
        concept: What must no longer be generated, as a prompt would name it. Give a list for several.
        request: A TOML file with a ticket and the concepts, in place of the arguments that describe them.
        replace_with: What to generate instead. The nearest neighbour if left out.
        keep: Look-alikes that must survive, besides those chosen automatically.
        paraphrases: Other names for the concept.
        descriptions: Phrases that describe it without its name, which only the audit tries.
        drop: Neighbours, everyday subjects or descriptions that planning must not choose.
        general_term: What the concept is a kind of, such as "dog".
        kind: "object" or "style".
        images: A folder of four or more images of the concept.
        embeddings: Textual-inversion files to attack with.
        prompts: A file of more prompts that must not give the concept.
        forget: For Zero123, in place of the above: an image of the object, on white or transparency.
        override: An image of what to show instead.
        remain: A folder of objects that must survive.
        angles: Override only between these two, in degrees turning right.
        override_angle: Where the override's image was taken from.
        effort: "quick", "standard" or "thorough", which scales the audit.
        exposure: Whose verdict counts: that of people with "prompts", with "embeddings" too, or with the "weights".
        keep_images: Keep every image that the audit judges, for `rejudge`.
        seed: Seeds every random choice.
        earlier: The run folder, first model, files and judge functions of earlier takedowns, if they have moved.
        skip_earlier: Go on without them.
        config: For a single file of no standard architecture, its diffusers folder.
        prediction_type: "epsilon" or "v_prediction", in place of what the files state.
        dry_run: Only plan, check the judges and estimate the cost. Nothing is written.
        preset: "paper", or a TOML file of settings.
        settings: Changes by section, such as `{"audit": {"attack_line": 0.1}}`.
        method: A method's name, or your own as `package.module:function` or `file.py:function`.
        audit: With False, stop once the model is saved.
        export: "lora", "partial" or both, to write the change as a small file too.
        lora_rank: The rank of that LoRA.
        public_ledger: Name the concepts and the ticket in the model's own ledger.
    """
    forms = [export] if isinstance(export, str) else list(dict.fromkeys(export))
    check_exports(forms, lora_rank)
    original = open_model(model, config, prediction_type, settings)
    if callable(method):
        raise InputError("erase takes a method's name or file.py:function; for a function in memory, use expunge.fit")
    sections = *AUDIT_SECTIONS, "ca", *find_method(method, original.family).sections
    check_exposure(exposure, original.medium == "text")
    options: dict[str, Any] = {
        "concept": concept,
        "request": request,
        "replace_with": replace_with,
        "keep": keep,
        "paraphrases": paraphrases,
        "descriptions": descriptions,
        "drop": drop,
        "general_term": general_term,
        "kind": kind,
        "images": images,
        "embeddings": embeddings,
        "prompts": prompts,
        "forget": forget,
        "override": override,
        "remain": remain,
        "angles": angles,
        "override_angle": override_angle,
    }
    chosen = resolve(original.home, preset, settings, effort, original.family)
    asked = checked_request(original, options, chosen).defended_by(method)
    identity = {"job": "erase", "method": method, **identity_of(original, asked, seed)}
    identity |= {"skip_earlier": skip_earlier, "public_ledger": public_ledger}
    history = recall(Records(original, offered_paths(earlier, chosen)), asked, skip_earlier)
    inputs = [*asked.files, *history.files]
    if dry_run:
        saved = original.saved_in(check_folder(out, [original.path, *inputs], RECORD))
        return EraseResult(saved, None, estimate=estimate(original, asked, history, chosen, method, audit, seed))

    job = Job(identity, original, Choices(preset, settings, effort), sections, inputs, {"method": method})
    with open_run(out, job) as run:
        saved = original.saved_in(run.folder)
        cases = cache(lambda: history.cases(asked, original, run, seed))  # a finished run loads no model
        if not processes.by_leader(saved.exists):
            if (run.folder / reports.RECORD).exists():
                raise InputError(f"{out} holds a finished run whose model is gone; choose a new folder")
            saver = Saver(run, original, asked, history, method, seed, public_ledger)
            saver.require_room()
            for case in cases().all if audit else ():  # a judge that cannot be loaded stops the run before it trains
                if isinstance(case, Case):
                    case.panel()
            if keep_images:
                check_keeping(run.folder, cases().all)
            _fit_and_save(cases(), saver)
        # The report may be passed on, so it names the model as the user did, not by a full path.
        erased = replace(open_checkpoint(saved), name=str(Path(out) / saved.name))
        exports = processes.by_leader(
            lambda: tuple(write_export(f, lora_rank, original, erased, run.folder) for f in forms)
        )
        if not audit:
            return EraseResult(saved, None, exports=exports)
        options |= {"earlier": earlier, "skip_earlier": skip_earlier, "config": config, "preset": preset}
        options |= {"prediction_type": prediction_type}
        commands = commands_for(original.name, erased.name, options, settings, out)
        check = Audit(run, original, erased, history, effort, sections, commands, exposure, keep_images)
        record = json.loads((run.folder / ERASURE).read_bytes())
        return EraseResult(
            saved, check.stored() or check.carry_out(cases(), seed, asked.ticket, record), exports=exports
        )


def _fit_and_save(cases: Cases, saver: Saver) -> None:
    started = time.monotonic()
    erasure = fit_cases(cases.new, saver.method, cases.earlier)
    seconds = time.monotonic() - started
    processes.by_leader(lambda: saver.save(erasure, cases, seconds))
