"""`expunge compare`: methods against concepts, seeds and attacks, from one study file."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

from filelock import FileLock

from .. import processes
from ..checkpoints.opening import BUNDLED_MODELS, open_checkpoint
from ..errors import InputError
from ..evaluation.result import skipped_attacks
from ..inputs.images import image_files
from ..inputs.prompt_lists import read_prompts
from ..inputs.study import MAX_QUALITY, Study, read_study
from ..models.opening import open_model
from ..plugins import is_plugin
from ..progress import say
from ..records.formats import read_record
from ..report.comparison import write_comparison
from ..runs import format_1
from ..runs.folder import WORK, check_folder, explaining_failures
from ..settings.layers import defaults
from ..settings.schema import Settings
from ..settings.strength import caveats
from ..studies.cells import ORIGINAL, Cell, CellGroup, check, settings_of
from ..studies.record import RECORD, head_of, require_same_study
from ..studies.worker import Worker, clear_work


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

    Args:
        study: A TOML file of models, concepts, methods, seeds and attacks.
        out: A new or empty folder, or that of an earlier run of this study.
        dry_run: Only check the file, and list what it needs.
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
    groups = [
        CellGroup(
            plan,
            checkpoint,
            concept_spec,
            seed,
            head["defaults"][checkpoint.sha256 + checkpoint.home_sha256],
            head["expunge"],
        )
        for checkpoint, concept_spec, seed in product(checkpoints, plan.concepts, plan.seeds)
    ]
    cells = [Cell(group, method_spec) for group in groups for method_spec in (ORIGINAL, *plan.methods)]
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
                f"{cell.title}: {row['error']}" for cell, row in zip(cells, rows, strict=True) if "error" in row
            )
            if not failures:  # it holds tokens that unlock the concepts
                clear_work(folder / WORK)
            notes = _caveats(plan, groups, rows)
            page = write_comparison(folder, head | plan.model_dump() | {"caveats": notes}, rows)
    return CompareResult(len(cells), failures, page, caveats=tuple(notes))


def _caveats(plan: Study, groups: Sequence[CellGroup], rows: Sequence[dict[str, Any]]) -> list[str]:
    notes = [each for group in groups for each in caveats(asdict(group.settings), plan.effort)]
    notes += skipped_attacks(plan.attacks)
    if len(versions := {row.get("expunge", format_1.VERSION) for row in rows if "error" not in row}) > 1:
        notes.append(f"Versions {' and '.join(sorted(versions))} measured the cells, with other prompts and seeds.")
    return list(dict.fromkeys(notes))


def _dry_run(plan: Study) -> CompareResult:
    local = [name for name in plan.models if name in BUNDLED_MODELS or Path(name).exists()]
    bases = [defaults(each.home, each.family) for each in map(open_checkpoint, local)] or [Settings()]
    check(plan, bases, load=False)
    judges = [settings_of(plan, bases[0], concept_spec, ORIGINAL).judge for concept_spec in plan.concepts]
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
        image_files(Path(plan.quality.real), MAX_QUALITY)
