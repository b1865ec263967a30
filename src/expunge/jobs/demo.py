"""`expunge demo`: erasures on the bundled models."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import BUNDLED, atomically
from ..inputs.task import listed_tasks
from ..metrics.features import BUNDLED_CLIP
from ..report.story import story, turntable_story
from .erase import EraseResult, erase

CONCEPT = "penguin"
TASK = "cat"
ONE_ROUND = {"max_steps": 400, "trial_steps": 30}  # a third of the usual training, since a newcomer is waiting


@dataclass(frozen=True)
class DemoResult(EraseResult):
    naive: EraseResult | None
    picture: Path


def demo(*, out: str | Path | None = None, three_d: bool = False, task: str | None = None) -> DemoResult:
    """Erase the penguin from the bundled emoji model in two ways, attack both results and report.

    Args:
        out: A new or empty folder: `runs/demo` or `runs/demo-3d` if left out.
        three_d: Make the bundled novel-view model forget an object instead.
        task: Which of that model's tasks.
    """
    if three_d or task:
        tasks = {example.name: example.task for example in listed_tasks(BUNDLED / "demo-3d")}
        if (task := task or TASK) not in tasks:
            raise InputError(f"there is no task called '{task}'; choose from {', '.join(tasks)}")
        default, naive = erase("demo-3d", out=out or "runs/demo-3d", **vars(tasks[task])), None
        picture = turntable_story(_report(default))
    else:
        out = out or "runs/demo"
        offline = partial(erase, "demo", concept=CONCEPT, effort="quick")
        judged: dict[str, dict[str, Any]] = {"judge": {"second": BUNDLED_CLIP}}
        default = offline(out=out, settings=judged | {"override": ONE_ROUND})
        naive = offline(method="ca", out=Path(out) / "naive", settings=judged)
        picture = story(_report(naive), _report(default))
    file = default.model.with_name("story.png")
    with atomically(file) as scratch:
        picture.save(scratch, "PNG", optimize=True)
    return DemoResult(default.model, default.audit, naive, file)


def _report(result: EraseResult) -> Any:
    return json.loads(result.model.with_name("report.json").read_bytes())
