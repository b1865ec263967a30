"""Where a run keeps its finished stages and unfinished training: in a folder, so that it can resume, or in memory."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

import torch

from .. import processes
from ..files import atomically
from ..seeds import seed_for
from ..version import __version__

STAGE_FILE = re.compile(r"\.?[a-zA-Z0-9-]{1,60}-[0-9a-f]{10,14}\.pt(\.partial)?")


@dataclass(frozen=True)
class Stage:
    """One step of a run. Its `id` seeds it and names its result, so the `label` that the user reads may be reworded."""

    id: str
    label: str = ""
    variant: str = ""  # sets apart the results of stages that share their seeds, such as those of two models

    def __str__(self) -> str:
        return f"{self.id}/{self.variant}".rstrip("/")

    def child(self, name: str, label: str = "") -> "Stage":
        return Stage(f"{self.id}/{name}", ": ".join(filter(None, (self.label, label))), self.variant)


@dataclass(frozen=True)
class Cache:
    """Values are tensors and plain containers."""

    folder: Path | None
    seed: int
    device: torch.device
    memory: dict[str, Any] = field(default_factory=dict, init=False)  # used where there is no folder

    def within(self, concept: str) -> "Cache":
        """With seeds of its own, which do not depend on the other concepts of a run."""
        key = concept.casefold()
        return replace(self, folder=self.folder and self.folder / _file_stem(key), seed=seed_for(self.seed, key))

    def keep[T](self, stage: Stage, compute: Callable[[], T]) -> T:
        """The stage's stored result, computed only if there is none."""
        if (result := self.load(stage)) is None:
            result = compute()
            self.save(stage, result)
        return cast(T, result)

    def load(self, stage: Stage) -> Any:
        if (file := self._file(stage)) is None:
            return self.memory.get(str(stage))
        if not processes.by_leader(file.exists):
            return None
        value = torch.load(file, map_location=self.device, weights_only=True)
        processes.wait_for_all()  # before the leader can replace it
        return value

    def save(self, stage: Stage, value: object) -> None:
        if (file := self._file(stage)) is None:
            self.memory[str(stage)] = value
        elif processes.leads():
            file.parent.mkdir(parents=True, exist_ok=True)
            with atomically(file) as scratch, scratch.open("wb") as stream:
                torch.save(value, stream)

    def forget(self, stage: Stage) -> None:
        if (file := self._file(stage)) and processes.leads():
            file.unlink(missing_ok=True)

    def _file(self, stage: Stage) -> Path | None:
        return self.folder and self.folder / f"{_file_stem(str(stage))}.pt"


def clear_cache(folder: Path) -> None:
    """Delete the stages under `folder`, and the folders that held nothing else. The user's own files stay."""
    for file in [file for file in folder.rglob("*") if STAGE_FILE.fullmatch(file.name) and file.is_file()]:
        file.unlink()
        for parent in takewhile(lambda each: each.is_relative_to(folder), file.parents):
            with suppress(OSError):
                parent.rmdir()


def _file_stem(name: str) -> str:
    """Another release may mean something else by a stage, so its stages are computed anew."""
    return f"{re.sub('[^a-zA-Z0-9]+', '-', name)[:60]}-{seed_for(__version__, name):014x}"
