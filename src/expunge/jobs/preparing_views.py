"""Before any training on a novel-view model: read the pictures, settle what is kept, and check the judge."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from ..checkpoints.checkpoint import Checkpoint
from ..errors import InputError
from ..inputs.framing import read_object
from ..inputs.pictures import picture_files
from ..inputs.task import NEUTRAL, STOCK, Subject, Task
from ..models.loading import load_novel_view
from ..multiview.case import ViewCase
from ..multiview.turntable import FRONT, Turntable
from ..progress import say
from ..report.intervals import rate_of
from ..report.record import JudgeCheck
from ..runs.folder import WORK
from ..settings.schema import Settings
from ..training.workspace import Workspace
from .preparing import Prepared

MAX_REMAIN = 200
UNREHEARSED_EVERY = 4  # of the stock objects
CHECKED = 48


def open_turntable(checkpoint: Checkpoint, settings: Settings, folder: Path, seed: int) -> Turntable:
    model = load_novel_view(checkpoint, settings.hardware, settings.views)
    return Turntable(model, settings.sampling, settings.views, Workspace(folder / WORK, seed, model.device))


def prepare_views(
    checkpoint: Checkpoint,
    tasks: Sequence[Task],
    settings: Settings,
    folder: Path,
    seed: int,
    barred: Sequence[Path] = (),
) -> list[Prepared[ViewCase]]:
    """`barred` has pictures of objects that are erased elsewhere, and so are not to be kept or audited as kept."""
    gone = [read_object(file, checkpoint.picture_size) for file in (*barred, *(task.forget for task in tasks))]
    studio, prepared = open_turntable(checkpoint, settings, folder, seed), []
    for index, task in enumerate(tasks):
        own = replace(studio, workspace=replace(studio.workspace, folder=studio.workspace.folder / str(index)))
        prepared.append(_prepare(checkpoint, own, task, settings, gone))
    return prepared


def _prepare(
    checkpoint: Checkpoint, studio: Turntable, task: Task, settings: Settings, gone: Sequence[Tensor]
) -> Prepared[ViewCase]:
    size = checkpoint.picture_size
    forget, override = read_object(task.forget, size), read_object(task.override or NEUTRAL, size)
    if torch.equal(forget, override):
        raise InputError(f"{task.forget} and its override are the same picture")
    given = _read_remain(task.remain, size) if task.remain else {}
    stock = {file.stem: read_object(file, size) for file in picture_files(STOCK)}
    say(f"Checking that {checkpoint.name} draws '{task.forget.stem}' (on {studio.model.device.type})")
    replacement = task.override.stem if task.override else "a neutral shape"
    subject = Subject(task.forget.stem, replacement, task.angles, task.override_angle, (), ())
    case = ViewCase(studio, subject, settings, forget, override, stock | given)

    # To keep a picture of the object itself would work against its erasure. The override is kept in any case.
    same = _same_object(case, gone)
    if dropped := [name for name in given if name in same]:
        say(f"  Not kept, because they show the object to forget: {', '.join(dropped)}")
    barred = [*given.values(), override]
    ours = [name for name in stock if name not in same and not any(torch.equal(stock[name], each) for each in barred)]
    unrehearsed = tuple(ours[UNREHEARSED_EVERY - 1 :: UNREHEARSED_EVERY])
    remain = tuple(name for name in (*given, *ours) if name not in (*same, *unrehearsed))
    case = replace(case, concept=replace(subject, remain=remain, unrehearsed=unrehearsed))
    say(f"  To keep: {', '.join(remain)}")
    say(f"  Left to the audit alone: {', '.join(unrehearsed)}")
    return Prepared(case, _check(case))


def _read_remain(folder: Path, size: int) -> dict[str, Tensor]:
    """By file name, ending included, which no stock object's name is."""
    files = picture_files(folder)
    if not 1 <= len(files) <= MAX_REMAIN:
        raise InputError(f"{folder} holds {len(files)} pictures; give 1 to {MAX_REMAIN} to keep")
    return {file.name: read_object(file, size) for file in files}


def _same_object(case: ViewCase, gone: Sequence[Tensor]) -> set[str]:
    """Each picture is first redrawn by the model, so that it is framed as the judge's views are."""
    studio, pictures = case.studio, torch.stack(list(case.others.values()))
    condition = studio.condition(studio.model.embed(pictures), FRONT[[0] * len(pictures)])
    alike = case.resembles(case.see(studio.pictures(condition, "Screening the objects to keep")).features)
    rows = zip(case.others.items(), alike.tolist(), strict=True)
    return {name for (name, picture), similar in rows if similar or any(torch.equal(picture, each) for each in gone)}


def _check(case: ViewCase) -> JudgeCheck:
    cameras = case.telling(CHECKED, "check")

    def shows(condition: Tensor, role: str) -> list[bool]:
        pictures = case.studio.pictures(condition, f"Checking the judge on the {role}")
        return (case.judge.scores(case.see(pictures).features) > 0).tolist()

    own, other = shows(case.shown(cameras), "forgotten object"), shows(case.meant(cameras), "override")
    return JudgeCheck(case.judge.name, rate_of(own), rate_of(other))
