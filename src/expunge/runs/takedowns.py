"""The private side of a model's ledger, which stays in the run folder: the names, and where the inputs lay."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..checkpoints.checkpoint import Checkpoint
from ..errors import InputError
from ..inputs.content import content_hash, local_path, tree_hash
from ..plugins import is_plugin
from ..records.ledger import Takedown, read_ledger
from ..settings.schema import JudgeSettings

TAKEDOWNS, SOURCES = "takedowns.json", "sources.json"
HASHED = "sha256:"
JUDGE_KEYS = ("kind", "model", "detector", "label", "top", "function")


@dataclass(frozen=True)
class Records:
    """What can be found out about a model's takedowns, beside it and in what the user has `offered`."""

    model: Checkpoint
    offered: Sequence[str | Path] = ()

    def takedowns(self) -> list[Takedown]:
        """Unsealed, wherever their record was found."""
        takedowns = self.model.ledger()
        if not any(each.sealed for each in takedowns):
            return takedowns
        recorded = (each for file in self._files(TAKEDOWNS) for each in read_ledger(file.read_bytes(), str(file)))
        known = {each.id: each for each in recorded if not each.sealed}
        return [known.get(each.id, each) if each.sealed else each for each in takedowns]

    def sources(self) -> dict[str, str]:
        """Paths, by the hash of what lay there."""
        noted = dict[str, str]()
        for file in self._files(SOURCES):
            with suppress(OSError, ValueError, TypeError):
                noted |= dict(json.loads(file.read_bytes()))
        return noted

    def candidates(self, digest: str) -> list[str | Path]:
        noted = self.sources().get(digest)
        return [Path(noted), *self.offered] if noted else list(self.offered)

    def find(self, digest: str, what: str) -> Path:
        """A file or a folder of images."""
        for path in (Path(each).expanduser() for each in self.candidates(digest)):
            with suppress(InputError):
                if content_hash(path) == digest:
                    return path
        raise self.missing(f"{what} (SHA-256 {digest:.12}), unchanged")

    def judge(self, recorded: Mapping[str, Any], concept: str) -> dict[str, Any]:
        """A takedown's judge settings, with the user's own files in place of their hashes."""
        found = {key: recorded[key] for key in JUDGE_KEYS if key in recorded}
        for key in ("model", "detector"):
            if found.get(key, "").startswith(HASHED):
                digest = found[key].removeprefix(HASHED)
                found[key] = self._judge_part(
                    digest, self.candidates(digest), f"the folder of the judge of '{concept}'"
                )
        if found.get("function"):
            # Code runs only where the user names it, so a path that was merely noted is not enough.
            digest, _, function = found["function"].removeprefix(HASHED).partition(":")
            source = self._judge_part(digest, self.offered, f"the file of '{function}', which judged '{concept}'")
            found["function"] = source if is_plugin(source) and not source.endswith(".py") else f"{source}:{function}"
        return found

    def missing(self, what: str) -> InputError:
        return InputError(
            f"{self.model.name} has had takedowns before, and auditing them needs {what}: "
            "say where that is with --earlier or, if it is gone, go on without with --skip-earlier"
        )

    def _judge_part(self, digest: str, names: Iterable[str | Path], what: str) -> str:
        for name in map(str, names):
            with suppress(InputError):
                if (path := local_path(name)) and tree_hash(path) == digest:
                    return name
        raise self.missing(f"{what} (SHA-256 {digest:.12}), unchanged")

    def _files(self, name: str) -> Iterator[Path]:
        offered = (Path(each).expanduser() for each in self.offered)
        folders = [self.model.path.parent, *(path.parent if path.name == TAKEDOWNS else path for path in offered)]
        return (folder / name for folder in folders if (folder / name).is_file())


def recorded_judge(judge: JudgeSettings) -> dict[str, Any]:
    """With hashes in place of the user's files, since a ledger may be made public."""
    recorded = {key: getattr(judge, key) for key in JUDGE_KEYS}
    for key in ("model", "detector", "function"):
        if path := local_path(recorded[key]):
            function = ":" + recorded[key].rpartition(":")[2] if key == "function" else ""
            recorded[key] = HASHED + tree_hash(path) + function
    return recorded
