"""Sharing a study's cells between processes, through files and locks."""

import json
import re
import shutil
import time
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import first_line
from ..files import write_text
from ..progress import say
from ..runs.folder import WORK
from .cells import ORIGINAL, Cell, CellGroup
from .record import RECORD
from .runner import CellRunner


class Worker:
    """A cell belongs to whichever process holds its lock, so none has to wait for a slower one's turn."""

    def __init__(self, folder: Path, started: float, head: dict[str, Any]) -> None:
        self.folder, self.started = folder, started
        self.runner: CellRunner | None = None
        self.control: dict[str, Any] = {}
        with FileLock(folder / ".locks/tables"):
            if not (folder / RECORD).exists():
                write_text(folder / RECORD, json.dumps(head) + "\n")
        (folder / "cells").mkdir(exist_ok=True)

    def file(self, cell: Cell) -> Path:
        return self.folder / "cells" / f"{cell.key}.json"

    def finish(self, cell: Cell, await_cell: bool, await_control: bool) -> None:
        try:
            with FileLock(self.folder / ".locks" / cell.key).acquire(blocking=await_cell):
                if not self._settled(cell):
                    write_text(
                        self.file(cell), json.dumps(self._attempt(cell, await_control), ensure_ascii=False) + "\n"
                    )
        except Timeout:
            return

    def _settled(self, cell: Cell) -> bool:
        """A failure stands for this run, and is tried again in the next."""
        file = self.file(cell)
        return file.exists() and json.loads(file.read_bytes()).get("failed_at", self.started) >= self.started

    def _attempt(self, cell: Cell, wait: bool) -> dict[str, Any]:
        scratch = self.folder / WORK / cell.key
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            runner = self._runner(cell.group, wait)
            if cell.method_spec == ORIGINAL:
                return self.control
            say(cell.title)
            return runner.run(cell, scratch)
        except Timeout:
            raise
        except Exception as error:  # one method's failure must not cost the rest of the study
            say(f"  Failed: {first_line(error)}")
            return {"error": f"{type(error).__name__}: {first_line(error)}", "failed_at": time.time()}
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _runner(self, group: CellGroup, wait: bool) -> CellRunner:
        """The control runs first and alone, since it fills the cache that the other cells read."""
        if self.runner is None or self.runner.group is not group:
            self.runner = None  # frees the last model
            with FileLock(self.folder / ".locks" / group.key).acquire(blocking=wait):
                control = Cell(group, ORIGINAL)
                say(control.title)
                runner = CellRunner(group, self.folder / WORK)
                self.control = runner.run(control, self.folder / WORK)
            self.runner = runner
        return self.runner


def clear_work(work: Path) -> None:
    """Ours are named by the keys of cells."""
    ours = [each for each in work.glob("*") if re.fullmatch("[0-9a-f]{20}", each.name)]
    for folder in ours:
        shutil.rmtree(folder, ignore_errors=True)
    if ours and not any(work.iterdir()) and not work.is_symlink():
        work.rmdir()
