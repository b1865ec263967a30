"""`expunge erase`: edit a model, save it, then audit the saved bytes."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..checkpoints.edit import save_edited
from ..checkpoints.folder import Checkpoint, open_checkpoint
from ..erasers import find_eraser
from ..errors import InputError
from ..files import write_text
from ..inputs.concept import Kind
from ..progress import say
from ..report.record import Verdict
from ..report.thumbnails import thumbnail
from ..settings.layers import OWN_FILE, Changes, resolve
from ..settings.schema import DEFAULT_METHOD, Effort
from .audit import AuditResult, describe_run, run_audit, stored_audit
from .briefs import make_brief
from .preparing import Prepared, require_judge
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
    out: str | Path,
    concept: str | Sequence[str] = (),
    replace_with: str | None = None,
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
    method: str = DEFAULT_METHOD,
    effort: Effort = "standard",
    seed: int = 0,
    audit: bool = True,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> EraseResult:
    """Write `model` without `concept` to `out/model`, and its audit beside it. Called again, it resumes.

    A Zero123 model takes pictures in place of words: `forget`, and the options that follow it.
    """
    original = open_checkpoint(model)
    words: dict[str, Any] = {"concept": concept, "replace_with": replace_with, "keep": keep, "paraphrases": paraphrases}
    words |= {"general_term": general_term, "kind": kind, "images": images, "embeddings": embeddings}
    pictures = {"forget": forget, "override": override, "remain": remain}
    brief = make_brief(original, words, pictures | {"angles": angles, "override_angle": override_angle})
    find_eraser(method, original.family)
    chosen = resolve(original.path, preset, settings, effort, original.family)
    identity = {"job": "erase", "method": method, **describe_run(original, brief, chosen, seed)}
    with run_folder(out, identity, [original.path, *brief.files]) as folder:
        saved, prepared = folder / "model", None
        if not saved.exists():
            if (folder / "report.json").exists():
                raise InputError(f"{out} holds a finished run whose model is gone; choose a new folder")
            prepared = brief.prepare(original, chosen, folder, seed)
            _erase(prepared, method, original, folder)
        if not audit:
            return EraseResult(saved, None)
        # The report may be passed on, so it names the model as the user did, not by a full path.
        erased = replace(open_checkpoint(saved), name=str(Path(out) / "model"))
        if not (result := stored_audit(folder, erased)):
            prepared = prepared or brief.prepare(original, chosen, folder, seed)
            erasure = json.loads((folder / "erasure.json").read_bytes())
            result = run_audit(brief, prepared, original, erased, folder, effort, erasure)
        return EraseResult(saved, result)


def _erase(prepared: Sequence[Prepared[Any]], method: str, original: Checkpoint, folder: Path) -> None:
    for each in prepared:
        concept = each.case.concept
        require_judge(each, f"cannot erase '{concept.name}' from {original.name}")
        say(f"Erasing '{concept.name}' with {method}, to be replaced by '{concept.replacement}'")
    started = time.monotonic()
    erasure = find_eraser(method, original.family)([each.case for each in prepared])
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
    # Nothing in Stable Zero123's files says which convention it uses, and the saved model loses its name.
    stable = prepared[0].case.settings.views.convention == "stable"
    save_edited(
        original, erasure.edit, folder / "model", {OWN_FILE: '[views]\nconvention = "stable"\n'} if stable else {}
    )
