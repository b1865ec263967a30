"""`expunge erase`: edit a model, save it, then audit the saved bytes."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import __version__, processes
from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.ledger import Takedown, takedown_id, write_ledger
from ..checkpoints.opening import open_checkpoint
from ..erasers import find_eraser, sections_read
from ..errors import InputError, RunError
from ..files import write_text
from ..inputs.concept import Kind
from ..progress import say
from ..report.record import Verdict
from ..report.thumbnails import thumbnail, without_pictures
from ..report.verdict import weigh_judge
from ..runs.folder import RECORD, check_folder
from ..runs.records import Records, extended, recorded_judge, write_records
from ..runs.run import Job, open_run
from ..settings.layers import OWN_FILE, Changes, Choices, in_use
from ..settings.schema import AUDIT_SECTIONS, DEFAULT_METHOD, Effort, Settings
from .audit import AuditResult, describe_run, offered_paths, run_audit, stored_audit
from .briefs import Brief, make_brief
from .estimating import Estimate, estimate
from .exporting import Export, Form, check_exports, write_export
from .history import Cases, History, public_name, recall
from .opening import Prediction, open_model
from .preparing import require_judge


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
    """Write `model` without `concept` into `out`, and its audit beside it. Called again, it resumes.

    A Zero123 model takes pictures in place of words: `forget`, and the options that follow it.
    """
    forms = [export] if isinstance(export, str) else list(dict.fromkeys(export))
    check_exports(forms, lora_rank)
    original = open_model(model, config, prediction_type, settings)
    words: dict[str, Any] = {"concept": concept, "request": request, "replace_with": replace_with, "keep": keep}
    words |= {"paraphrases": paraphrases, "general_term": general_term, "kind": kind}
    words |= {"images": images, "embeddings": embeddings, "prompts": prompts}
    pictures = {"forget": forget, "override": override, "remain": remain}
    brief = make_brief(original, words, pictures | {"angles": angles, "override_angle": override_angle})
    find_eraser(method, original.family)
    identity = {"job": "erase", "method": method, **describe_run(original, brief, seed)}
    identity |= {"skip_earlier": skip_earlier, "public_ledger": public_ledger}
    sections = *AUDIT_SECTIONS, "ca", *sections_read(method)
    job = Job(identity, original, Choices(preset, settings, effort), sections, plugins={"method": method})
    brief.check(job.settings())
    history = recall(Records(original, offered_paths(earlier, job.settings())), brief, skip_earlier)
    job = replace(job, inputs=[*brief.files, *history.files])
    if dry_run:
        saved = original.saved_in(check_folder(out, [original.path, *job.inputs], RECORD))
        return EraseResult(saved, None, estimate=estimate(original, brief, history, job.settings(), method, audit))
    with open_run(out, job) as run:
        folder, chosen = run.folder, run.settings
        saved, cases = original.saved_in(folder), None
        if not processes.by_leader(saved.exists):
            if (folder / "report.json").exists():
                raise InputError(f"{out} holds a finished run whose model is gone; choose a new folder")
            _require_room(original, folder)
            cases = history.prepare(brief, original, chosen, folder, seed)
            _erase(cases, brief, history, method, original, chosen, seed, folder, public_ledger)
        # The report may be passed on, so it names the model as the user did, not by a full path.
        erased = replace(open_checkpoint(saved), name=str(Path(out) / saved.name))
        exports = processes.by_leader(
            lambda: tuple(write_export(f, lora_rank, original, erased, folder) for f in forms)
        )
        result = None
        if audit and not (result := stored_audit(run, erased)):
            cases = cases or history.prepare(brief, original, chosen, folder, seed)
            erasure = json.loads((folder / "erasure.json").read_bytes())
            result = run_audit(brief, history, cases, original, erased, folder, effort, erasure)
        return EraseResult(saved, result, exports=exports)


def _require_room(original: Checkpoint, folder: Path) -> None:
    needed, free = (
        sum(max(2, t.itemsize) * t.numel() for t in original.all_tensors().values()),
        shutil.disk_usage(folder).free,
    )
    if free < needed:
        raise RunError(f"the model needs {needed / 1e9:.1f} GB in {folder}, where {free / 1e9:.1f} GB are free")


def _erase(
    cases: Cases,
    brief: Brief,
    history: History,
    method: str,
    original: Checkpoint,
    settings: Settings,
    seed: int,
    folder: Path,
    public_ledger: bool,
) -> None:
    for each in cases.new:
        concept = each.case.concept
        require_judge(each, f"cannot erase '{concept.name}' from {original.name}")
        say(f"Erasing '{concept.name}' with {method}, to be replaced by '{concept.replacement}'")
    earlier = [each.case for each in cases.earlier if weigh_judge(each.check).verdict == "held"]
    started = time.monotonic()
    erasure = find_eraser(method, original.family)([replace(each.case, earlier=earlier) for each in cases.new])
    record: dict[str, Any] = {
        "method": method,
        "tensors_changed": len(erasure.edit),
        "seconds": round(time.monotonic() - started, 1),
        "rank": erasure.rank,
        "trials": list(map(asdict, erasure.trials)),
        "references": [
            asdict(token)
            | {"reference": list(map(thumbnail, token.reference)), "target": list(map(thumbnail, token.target))}
            for token in erasure.references
        ],
    }
    if not all(each.case.shows_pictures for each in cases.all):
        record = without_pictures(record)
    if left_out := original.left_out():
        say(f"Left out of the saved model: {', '.join(left_out)}")
    # A ledger may be made public, so it names neither the user's files nor the user's code.
    used = {
        name: {key: value for key, value in values.items() if key != "masks"}
        for name, values in in_use(settings, original.family).items()
        if name in sections_read(method) and name not in AUDIT_SECTIONS
    }
    if original.medium == "text":
        used["judge"] = recorded_judge(settings.judge)
    entries = brief.entries(cases.new)
    takedown = Takedown(
        ticket=brief.ticket,
        source=public_name(original),
        source_sha256=original.sha256,
        method=method.rpartition(":")[2],
        seed=seed,
        expunge=__version__,
        concepts=entries,
        settings=used,
        id=takedown_id(original.sha256, erasure.edit),
        count=len(entries),
    )
    takedowns = extended(history.takedowns, takedown)
    # Nothing in Stable Zero123's files says which convention it uses, and the saved model loses its name.
    notes = {OWN_FILE: '[views]\nconvention = "stable"\n'} if settings.views.convention == "stable" else {}

    def write() -> None:
        write_text(folder / "erasure.json", json.dumps(record | {"left_out": left_out}, indent=1) + "\n")
        write_records(folder, takedowns, history.sources(brief, original, settings))
        original.save(erasure.edit, original.saved_in(folder), write_ledger(takedowns, not public_ledger), notes)

    processes.by_leader(write)
