"""Where a run keeps finished stages and unfinished training, so that it can resume."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch

from .. import processes
from ..files import atomically
from ..seeds import seed_for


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
        return self.folder / f"{re.sub('[^a-zA-Z0-9]+', '-', stage)[:60]}-{seed_for(stage):x}.pt"
