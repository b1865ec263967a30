"""The cases of a novel-view model: read the images, settle what is kept, and check the judge."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError
from ..inputs.framing import read_object
from ..inputs.images import Source, Sources, describe, image_files, listed_images
from ..inputs.task import NEUTRAL, STOCK, USUAL_OBJECTS, Subject, ViewRequest
from ..models.condition import Condition
from ..models.novel_view import NovelView
from ..multiview.case import REFERENCES, ViewCase
from ..multiview.turntable import FRONT, Turntable
from ..progress import say
from ..records.rates import rate_of
from ..records.report import JudgeCheck
from ..settings.schema import Settings
from ..training.cache import Cache, Stage
from ..training.cost import Work, generating

MAX_REMAIN = 200
HELD_OUT_EVERY = 4  # of the stock objects
CHECKED = 48


def view_cases(
    model: NovelView, requests: Sequence[ViewRequest], settings: Settings, cache: Cache, barred: Sequence[Path] = ()
) -> list[ViewCase]:
    gone = [read_object(each, model.image_size) for each in (*barred, *(request.forget for request in requests))]
    cases = []
    for request, image in zip(requests, gone[len(barred) :], strict=True):
        key = hashlib.sha256(image.numpy().tobytes()).hexdigest()  # its file may be renamed
        studio = Turntable(model, settings.sampling, settings.views, cache.within(key))
        cases.append(_case(studio, request, settings, gone))
    return cases


def work(settings: Settings) -> Work:
    """For one object."""
    return generating(4 * REFERENCES + 2 * CHECKED + USUAL_OBJECTS, settings.sampling.steps)


def _case(studio: Turntable, request: ViewRequest, settings: Settings, gone: Sequence[Tensor]) -> ViewCase:
    model, size = studio.model, studio.model.image_size
    forget, override = read_object(request.forget, size), read_object(request.override or NEUTRAL, size)
    name = _name(request.forget, "the object")
    if torch.equal(forget, override):
        raise InputError(f"{name} and its override are the same image")
    given = _read_remain(request.remain, size) if request.remain else {}
    stock = {file.stem: read_object(file, size) for file in image_files(STOCK)}
    say(f"Checking that {model.origin.name} generates '{name}' (on {model.device.type})")
    replacement = _name(request.override, "the override") if request.override else "a neutral shape"
    subject = Subject(name, replacement, request.angles, request.override_angle, (), ())
    case = ViewCase(studio, subject, settings, forget, override, stock | given)

    # To keep an image of the object itself would work against its erasure. The override is kept in any case.
    same = _same_object(case, gone)
    if dropped := [name for name in given if name in same]:
        say(f"  Not kept, because they show the object to forget: {', '.join(dropped)}")
    barred = [*given.values(), override]
    ours = [name for name in stock if name not in same and not any(torch.equal(stock[name], each) for each in barred)]
    unrehearsed = tuple(ours[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY])
    remain = tuple(name for name in (*given, *ours) if name not in (*same, *unrehearsed))
    case = replace(case, concept=replace(subject, remain=remain, unrehearsed=unrehearsed))
    say(f"  To keep: {', '.join(remain)}")
    say(f"  Left to the audit alone: {', '.join(unrehearsed)}")
    return replace(case, check=_check(case))


def _name(source: Source, otherwise: str) -> str:
    return source.stem if isinstance(source, Path) else otherwise


def _read_remain(given: Sources, size: int) -> dict[str, Tensor]:
    """By file name, ending included, which no stock object's name is."""
    sources = listed_images(given)
    if not 1 <= len(sources) <= MAX_REMAIN:
        raise InputError(f"{describe(given)} holds {len(sources)} images; give 1 to {MAX_REMAIN} to keep")
    return {
        each.name if isinstance(each, Path) else f"image {n + 1}": read_object(each, size)
        for n, each in enumerate(sources)
    }


def _same_object(case: ViewCase, gone: Sequence[Tensor]) -> set[str]:
    """Each image is first redrawn by the model, so that it is framed as the judge's views are."""
    studio, images = case.studio, torch.stack(list(case.others.values()))
    condition = studio.condition(studio.model.embed(images), FRONT[[0] * len(images)])
    alike = case.resembles(
        case.embed(studio.images(condition, Stage("planning/screening", "Screening the objects to keep"))).features
    )
    rows = zip(case.others.items(), alike.tolist(), strict=True)
    return {name for (name, image), similar in rows if similar or any(torch.equal(image, each) for each in gone)}


def _check(case: ViewCase) -> JudgeCheck:
    cameras = case.test_cameras(CHECKED, "judge/check")

    def shows(condition: Condition, role: str) -> list[bool]:
        images = case.studio.images(condition, Stage(f"judge/check/{role}", f"Checking the judge on the {role}"))
        return (case.judge.scores(case.embed(images).features) > 0).tolist()

    own, other = shows(case.forget_condition(cameras), "object"), shows(case.wanted_condition(cameras), "override")
    return JudgeCheck(case.judge.name, rate_of(own), rate_of(other))
