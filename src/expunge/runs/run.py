"""Opening a run: a new one records what decides its result, and a stored one must be asked for again."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import processes
from ..checkpoints.checkpoint import Checkpoint
from ..errors import InputError
from ..inputs.content import content_hash, named_files, tree_hash
from ..records.formats import FORMATS, read_record
from ..settings.layers import Choices, change, defaults, in_use, select
from ..settings.schema import Settings
from . import format_1
from .folder import MARK, RECORD, explaining_failures, owning


@dataclass(frozen=True)
class Job:
    """All that decides a result. Inputs are known by their content, so they may move."""

    identity: dict[str, Any]
    checkpoint: Checkpoint
    choices: Choices
    sections: Sequence[str]  # of the settings, which it reads
    inputs: Sequence[Path] = ()
    plugins: dict[str, str] = field(default_factory=dict)  # the user's functions that no setting names, by role

    def settings(self) -> Settings:
        return self.choices.over(defaults(self.checkpoint.home, self.checkpoint.family))


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: Settings


@contextmanager
def open_run(out: str | Path, job: Job) -> Iterator[Run]:
    """Own `out`. A stored run goes on with its own settings, whatever the defaults have since become."""
    settings = job.settings()
    files = named_files(settings, job.sections, job.plugins)
    hashes = {role: content_hash(path) if role == "mace.masks" else tree_hash(path) for role, path in files.items()}
    record = {
        MARK: FORMATS["run folder"],
        **job.identity,
        "files": hashes | {"configuration": job.checkpoint.home_sha256},
        "effort": job.choices.effort,
        "asked": job.choices.asked(),
        "settings": in_use(settings, job.checkpoint.family),
    }
    record = json.loads(json.dumps(record, default=str))

    def claim(held: ExitStack) -> Run:
        folder = held.enter_context(owning(out, record, [job.checkpoint.path, *job.inputs]))
        stored = read_record("run folder", folder / RECORD, MARK)
        if stored[MARK] == 1:
            format_1.require_unedited(folder / RECORD, filter(Path.is_file, files.values()))
            stored = format_1.upgraded_run(stored, job.checkpoint.home, job.checkpoint.family, job.choices.effort)
        if difference := next(_differences(_compared(stored, record, job.sections), record), None):
            raise InputError(f"{folder} holds another run ({difference}); choose a new folder")
        return Run(folder, change(settings, stored["settings"]))

    with explaining_failures(out), ExitStack() as held:
        yield processes.by_leader(lambda: claim(held))
        processes.wait_for_all()


def _compared(stored: dict[str, Any], record: dict[str, Any], sections: Sequence[str]) -> dict[str, Any]:
    """Of the settings, only those that were asked for, then or now."""

    def was_asked(section: str, key: str, _value: Any) -> bool:
        return section in sections and any(key in each["asked"].get(section, ()) for each in (stored, record))

    facts = {key: value for key, value in stored.items() if key not in (MARK, "asked", "files", "settings")}
    return facts | {"settings": select(stored["settings"], was_asked), "files": stored.get("files", {})}


def _differences(stored: Any, wanted: Any, name: str = "") -> Iterator[str]:
    """Only what the stored run recorded is compared, so a run survives the arrival of new keys."""
    if isinstance(stored, dict) and isinstance(wanted, dict):
        for key in {**stored, **wanted} if name.startswith("requests.") else stored:  # a request omits empty keys
            yield from _differences(stored.get(key), wanted.get(key), f"{name}.{key}".lstrip("."))
    elif stored != wanted and name.startswith("files."):
        yield f"the files of its {name.removeprefix('files.')} have changed"
    elif stored != wanted:
        yield f"its {name} is {stored!r:.70}, not {wanted!r:.70}"
