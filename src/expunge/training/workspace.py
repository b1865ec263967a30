"""Where a run keeps finished stages and unfinished training, so that it can resume."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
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
class Workspace:
    """Stages are known by their names, which also seed them, except for any part in square brackets.

    Values are tensors and plain containers.
    """

    folder: Path
    seed: int
    device: torch.device

    def keep[T](self, stage: str, compute: Callable[[], T]) -> T:
        """The stage's stored result, computed only if there is none."""
        if (result := self.load(stage)) is None:
            result = compute()
            self.save(stage, result)
        return cast(T, result)

    def load(self, stage: str) -> Any:
        path = self._path(stage)
        if not processes.by_leader(path.exists):
            return None
        value = torch.load(path, map_location=self.device, weights_only=True)
        processes.wait_for_all()  # before the leader can replace it
        return value

    def save(self, stage: str, value: object) -> None:
        if processes.leads():
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomically(self._path(stage)) as scratch, scratch.open("wb") as stream:
                torch.save(value, stream)

    def forget(self, stage: str) -> None:
        if processes.leads():
            self._path(stage).unlink(missing_ok=True)

    def _path(self, stage: str) -> Path:
        # Another release may mean something else by a stage's name, so its stages are computed anew.
        return self.folder / f"{re.sub('[^a-zA-Z0-9]+', '-', stage)[:60]}-{seed_for(__version__, stage):014x}.pt"


def clear_cache(folder: Path) -> None:
    """Delete the stages under `folder`, and the folders that held nothing else. The user's own files stay."""
    for file in [file for file in folder.rglob("*") if STAGE_FILE.fullmatch(file.name) and file.is_file()]:
        file.unlink()
        for parent in takewhile(lambda each: each.is_relative_to(folder), file.parents):
            with suppress(OSError):
                parent.rmdir()
