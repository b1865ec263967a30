"""Writing an erasure: the model with its ledger, and the records that stay in the run folder."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.edit import Edit, LowRank
from ..checkpoints.opening import BUNDLED_MODELS
from ..erasers import find_method
from ..erasers.erasure import Erasure
from ..errors import RunError
from ..files import write_text
from ..inputs.content import content_hash, local_path, tree_hash
from ..inputs.request import Request
from ..progress import say
from ..records.ledger import Takedown, write_ledger
from ..records.thumbnails import thumbnail, without_images
from ..settings.layers import OWN_FILE, in_use, select
from ..settings.schema import AUDIT_SECTIONS
from ..version import __version__
from .entries import entry_of
from .history import Cases, History
from .run import Run
from .takedowns import SOURCES, TAKEDOWNS, recorded_judge

ERASURE = "erasure.json"


@dataclass(frozen=True)
class Saver:
    run: Run
    original: Checkpoint
    request: Request
    history: History
    method: str
    seed: int
    public_ledger: bool

    def require_room(self) -> None:
        needed = sum(max(2, tensor.itemsize) * tensor.numel() for tensor in self.original.all_tensors().values())
        if (free := shutil.disk_usage(self.run.folder).free) < needed:
            raise RunError(
                f"the model needs {needed / 1e9:.1f} GB in {self.run.folder}, where {free / 1e9:.1f} GB are free"
            )

    def save(self, erasure: Erasure, cases: Cases, seconds: float) -> None:
        folder, original = self.run.folder, self.original
        if left_out := original.left_out():
            say(f"Left out of the saved model: {', '.join(left_out)}")
        record = {"method": self.method, "seconds": round(seconds, 1), **_summary(erasure), "left_out": left_out}
        if not all(case.shows_images for case in cases.all):
            record = without_images(record)
        takedowns = _extended(self.history.takedowns, self._takedown(erasure.edit, cases))
        write_text(folder / ERASURE, json.dumps(record, indent=1) + "\n")
        write_text(folder / TAKEDOWNS, write_ledger(takedowns))
        write_text(folder / SOURCES, json.dumps(self._sources(), indent=1, default=str) + "\n")
        # Nothing in Stable Zero123's files says which convention it uses, and the saved model loses its name.
        notes = {OWN_FILE: '[views]\nconvention = "stable"\n'} if self.run.settings.views.convention == "stable" else {}
        original.save(erasure.edit, original.saved_in(folder), write_ledger(takedowns, not self.public_ledger), notes)

    def _takedown(self, edit: Edit, cases: Cases) -> Takedown:
        """A ledger may be made public, so it names neither the user's files nor the user's code."""
        original, settings = self.original, self.run.settings
        sections = set(find_method(self.method, original.family).sections) - set(AUDIT_SECTIONS)
        values = {name: table for name, table in in_use(settings, original.family).items() if name in sections}
        used = select(values, lambda _section, key, _value: key != "masks")
        if original.medium == "text":
            used["judge"] = recorded_judge(settings.judge)
        is_path = original.name not in BUNDLED_MODELS and Path(original.name).expanduser().exists()
        return Takedown(
            ticket=self.request.ticket,
            source=original.path.name if is_path else original.name,
            source_sha256=original.sha256,
            method=self.method.rpartition(":")[2],
            seed=self.seed,
            expunge=__version__,
            concepts=list(map(entry_of, self.request.concepts, cases.new)),
            settings=used,
            id=_takedown_id(original.sha256, edit),
            count=len(cases.new),
        )

    def _sources(self) -> dict[str, str | Path]:
        history, judge = self.history, self.run.settings.judge
        first = history.first or self.original
        files = {content_hash(file): file.resolve() for file in (*history.request.files, *self.request.files)}
        judges = {tree_hash(path): path.resolve() for path in map(local_path, (judge.model, judge.detector)) if path}
        return {**history.records.sources(), first.sha256: first.path, **files, **judges}


def _summary(erasure: Erasure) -> dict[str, Any]:
    references = [
        vars(each) | {role: list(map(thumbnail, getattr(each, role))) for role in ("reference", "target")}
        for each in erasure.references
    ]
    trials = list(map(asdict, erasure.trials))
    return {"tensors_changed": len(erasure.edit), "rank": erasure.rank, "trials": trials, "references": references}


def _takedown_id(source: str, edit: Edit) -> str:
    """From the weights alone. A hash of the names would give them away to anyone with a list of candidates."""
    digest = hashlib.sha256(source.encode())
    for _, value in sorted(edit.items()):
        tensor = value.up if isinstance(value, LowRank) else value
        digest.update(tensor.detach().to("cpu", torch.float32).contiguous().numpy().tobytes())
    return digest.hexdigest()


def _extended(takedowns: Sequence[Takedown], latest: Takedown) -> list[Takedown]:
    """Those of format 1 get an id, so that they can be sealed too."""
    earlier = (replace(each, id=each.id or _takedown_id(f"{latest.id}/{n}", {})) for n, each in enumerate(takedowns))
    return [*earlier, latest]
