"""`expunge compare`: methods against concepts, seeds and attacks, from one study file."""

import json
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from .. import processes
from ..attacks import DECIDING
from ..checkpoints.opening import BUNDLED_MODELS, open_checkpoint
from ..errors import InputError, first_line
from ..files import write_text
from ..formats import read_record
from ..inputs.pictures import picture_files
from ..inputs.prompt_lists import read_prompts
from ..inputs.study import MAX_QUALITY, Study, read_study
from ..plugins import is_plugin
from ..progress import say
from ..report.comparison import write_comparison
from ..runs import format_1
from ..runs.folder import WORK, check_folder, explaining_failures
from ..settings.layers import defaults
from ..settings.schema import Effort, Settings
from ..settings.strength import caveats
from .opening import open_model
from .study.cells import ORIGINAL, Cell, Ground, check, settings_of
from .study.record import RECORD, head_of, require_same_study
from .study.running import Bench


@dataclass(frozen=True)
class CompareResult:
    cells: int
    failures: tuple[str, ...] = ()
    report_html: Path | None = None  # None after a dry run
    needs: tuple[str, ...] = ()  # after a dry run: what it did not load
    caveats: tuple[str, ...] = ()  # what was weakened or skipped


def compare(study: str | Path, *, out: str | Path | None = None, dry_run: bool = False) -> CompareResult:
    """Run the cells of `study` that `out` does not yet hold, and write the tables there.

    Several processes given the same arguments divide the cells between them.
    """
    started, file = time.time(), Path(study).expanduser()
    plan = read_study(file)
    if dry_run:
        return _dry_run(plan)
    if out is None:
        raise InputError("say where to write with --out")
    processes.take_own_gpu()
    check(plan, [Settings()], load=True)  # before any download
    _check_files(plan)
    checkpoints = list(map(open_model, plan.models))
    for checkpoint in checkpoints:
        checkpoint.require("text")
    check(plan, [defaults(each.home, each.family) for each in checkpoints], load=True)
    given = [*(each.images for each in plan.concepts), plan.quality.real, plan.quality.prompts]
    folder = check_folder(out, [file, *(each.path for each in checkpoints), *map(Path, filter(None, given))], RECORD)
    stored = read_record("comparison", folder / RECORD) if (folder / RECORD).exists() else {}
    head = head_of(stored, file, folder, checkpoints)
    grounds = [
        Ground(
            plan, checkpoint, topic, seed, head["defaults"][checkpoint.sha256 + checkpoint.home_sha256], head["expunge"]
        )
        for checkpoint, topic, seed in product(checkpoints, plan.concepts, plan.seeds)
    ]
    cells = [Cell(ground, entrant) for ground in grounds for entrant in (ORIGINAL, *plan.methods)]
    places = [cell.place | {"key": cell.key} for cell in cells]  # the keys read every input, before anything is written
    require_same_study(stored, head, places, folder)

    say(f"{len({cell.key for cell in cells})} cells")
    with explaining_failures(out):
        worker = Worker(folder, started, head | {"cells": places})
        # First what can start at once; then free cells whose control another process is running; last, the rest.
        for waits in ((False, False), (False, True), (True, True)):
            for cell in cells:
                worker.finish(cell, *waits)
        with FileLock(folder / ".locks/tables"):
            rows = [
                place | json.loads(worker.file(cell).read_bytes()) for cell, place in zip(cells, places, strict=True)
            ]
            failures = tuple(
                f"{_title(cell)}: {row['error']}" for cell, row in zip(cells, rows, strict=True) if "error" in row
            )
            if not failures:  # it holds tokens that unlock the concepts
                _clear_work(folder / WORK)
            notes = _caveats(plan, grounds, rows)
            page = write_comparison(folder, head | asdict(plan) | {"caveats": notes}, rows)
    return CompareResult(len(cells), failures, page, caveats=tuple(notes))


def _caveats(plan: Study, grounds: Sequence[Ground], rows: Sequence[dict[str, Any]]) -> list[str]:
    notes = [each for ground in grounds for each in caveats(asdict(ground.settings), cast(Effort, plan.effort))]
    if skipped := [name for name in DECIDING if name not in plan.attacks]:
        notes.append(f"These attacks of a full audit were not run: {', '.join(skipped)}.")
    if len(versions := {row.get("expunge", format_1.VERSION) for row in rows if "error" not in row}) > 1:
        notes.append(f"Versions {' and '.join(sorted(versions))} measured the cells, with other prompts and seeds.")
    return list(dict.fromkeys(notes))


def _clear_work(work: Path) -> None:
    """Ours are named by the keys of cells."""
    ours = [each for each in work.glob("*") if re.fullmatch("[0-9a-f]{20}", each.name)]
    for folder in ours:
        shutil.rmtree(folder, ignore_errors=True)
    if ours and not any(work.iterdir()) and not work.is_symlink():
        work.rmdir()


class Worker:
    """A cell belongs to whichever process holds its lock, so none has to wait for a slower one's turn."""

    def __init__(self, folder: Path, started: float, head: dict[str, Any]) -> None:
        self.folder, self.started, self.bench = folder, started, list[Bench]()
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
            bench, control = self._bench(cell.ground, wait)
            if cell.entrant == ORIGINAL:
                return control
            say(_title(cell))
            return bench.run(cell, scratch)
        except Timeout:
            raise
        except Exception as error:  # one method's failure must not cost the rest of the study
            say(f"  Failed: {first_line(error)}")
            return {"error": f"{type(error).__name__}: {first_line(error)}", "failed_at": time.time()}
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _bench(self, ground: Ground, wait: bool) -> tuple[Bench, dict[str, Any]]:
        """The control runs first and alone, since it fills the workspace that the other cells read."""
        if not self.bench or self.bench[0].ground is not ground:
            self.bench.clear()  # frees the last model
            with FileLock(self.folder / ".locks" / ground.key).acquire(blocking=wait):
                say(_title(control := Cell(ground, ORIGINAL)))
                bench = Bench(ground, self.folder / WORK)
                self.control = bench.run(control, self.folder / WORK)
            self.bench.append(bench)
        return self.bench[0], self.control


def _dry_run(plan: Study) -> CompareResult:
    local = [name for name in plan.models if name in BUNDLED_MODELS or Path(name).exists()]
    bases = [defaults(each.home, each.family) for each in map(open_checkpoint, local)] or [Settings()]
    check(plan, bases, load=False)
    judges = [settings_of(plan, bases[0], topic, ORIGINAL).judge for topic in plan.concepts]
    needs = [name for name in plan.models if name not in local]
    needs += [name for judge in judges for name in (judge.model, judge.detector, judge.function)]
    needs += filter(is_plugin, (*plan.attacks, *(name for each in plan.methods for name in (each.method, each.first))))
    needs += [each.images for each in plan.concepts]
    if (quality := plan.quality).pictures:
        needs += [quality.features, quality.clip, quality.prompts, quality.real]
    count = len(plan.models) * len(plan.concepts) * len(plan.seeds) * (1 + len(plan.methods))
    return CompareResult(count, needs=tuple(dict.fromkeys(filter(None, needs))))


def _check_files(plan: Study) -> None:
    if plan.quality.prompts:
        read_prompts(Path(plan.quality.prompts))
    if plan.quality.real:
        picture_files(Path(plan.quality.real), MAX_QUALITY)


def _title(cell: Cell) -> str:
    return "{method} on '{concept}' in {model}, seed {seed}".format_map(cell.place)
