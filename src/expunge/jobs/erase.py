"""`expunge erase`: edit a model, save it, then audit the saved bytes."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ..checkpoints.edit import save_edited
from ..checkpoints.folder import Checkpoint, open_checkpoint
from ..erasers import find_eraser
from ..errors import InputError
from ..files import write_text
from ..inputs.concept import Kind, make_requests
from ..progress import say
from ..report.record import Verdict
from ..report.thumbnails import thumbnail
from ..report.verdict import weigh_judge
from ..settings.layers import Changes, resolve
from ..settings.schema import DEFAULT_METHOD, Effort
from .audit import AuditResult, describe_run, request_files, run_audit, stored_audit
from .preparing import Prepared, prepare
from .run_folder import run_folder


@dataclass(frozen=True)
class EraseResult:
    model: Path
    audit: AuditResult | None

    @property
    def verdict(self) -> Verdict | None:
        return self.audit.verdict if self.audit else None


def erase(
    model: str | Path,
    *,
    concept: str | Sequence[str],
    out: str | Path,
    replace_with: str | None = None,
    keep: Sequence[str] = (),
    paraphrases: Sequence[str] = (),
    general_term: str | None = None,
    kind: Kind | None = None,
    images: str | Path | None = None,
    embeddings: Sequence[str | Path] = (),
    method: str = DEFAULT_METHOD,
    effort: Effort = "standard",
    seed: int = 0,
    audit: bool = True,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> EraseResult:
    """Write `model` without `concept` to `out/model`, and its audit beside it. Called again, it resumes."""
    requests = make_requests(
        concept,
        replace_with=replace_with,
        keep=keep,
        paraphrases=paraphrases,
        general_term=general_term,
        kind=kind,
        images=images,
        embeddings=embeddings,
    )
    find_eraser(method)
    original = open_checkpoint(model)
    chosen = resolve(original.path, preset, settings, effort)
    identity = {"job": "erase", "method": method, **describe_run(original, requests, chosen, seed)}
    with run_folder(out, identity, [original.path, *request_files(requests)]) as folder:
        saved, prepared = folder / "model", None
        if not saved.exists():
            if (folder / "report.json").exists():
                raise InputError(f"{out} holds a finished run whose model is gone; choose a new folder")
            prepared = prepare(original, requests, chosen, folder, seed)
            _erase(prepared, method, original, folder)
        if not audit:
            return EraseResult(saved, None)
        # The report may be passed on, so it names the model as the user did, not by a full path.
        erased = replace(open_checkpoint(saved), name=str(Path(out) / "model"))
        if not (result := stored_audit(folder, erased)):
            prepared = prepared or prepare(original, requests, chosen, folder, seed)
            erasure = json.loads((folder / "erasure.json").read_bytes())
            result = run_audit(prepared, original, erased, folder, effort, erasure)
        return EraseResult(saved, result)


def _erase(prepared: Sequence[Prepared], method: str, original: Checkpoint, folder: Path) -> None:
    for each in prepared:
        concept, finding = each.case.concept, weigh_judge(each.check)
        if finding.verdict != "held":
            raise InputError(f"cannot erase '{concept.name}' from {original.name}. {finding.reason}")
        say(f"Erasing '{concept.name}' with {method}, to be replaced by '{concept.replacement}'")
    started = time.monotonic()
    erasure = find_eraser(method)([each.case for each in prepared])
    record = {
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
    write_text(folder / "erasure.json", json.dumps(record, indent=1) + "\n")
    save_edited(original, erasure.edit, folder / "model")
