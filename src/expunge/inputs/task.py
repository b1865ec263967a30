"""What the user asked of a novel-view model: an object to forget, and what to show in its place."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, first_line
from ..files import BUNDLED
from .images import Source, Sources, as_source, as_sources

# The project's own renders. They serve any model as objects to keep, and as the neutral shape.
STOCK, NEUTRAL = BUNDLED / "demo-3d/objects", BUNDLED / "demo-3d/neutral.png"
USUAL_OBJECTS = 34  # in STOCK
MIN_RANGE = 20.0


@dataclass(frozen=True)
class ViewRequest:
    """Angles are degrees to the right of where `forget` was taken from."""

    forget: Source
    override: Source | None = None
    remain: Sources | None = None
    angles: tuple[float, float] | None = None  # where the override applies, turning right from the first
    override_angle: float = 0.0  # where `override` was taken from

    @property
    def inputs(self) -> list[Source | Sources]:
        return [each for each in (self.forget, self.override, self.remain) if each]


@dataclass(frozen=True)
class Subject:
    """What a run makes of a task."""

    name: str
    replacement: str
    angles: tuple[float, float] | None
    override_angle: float
    # The eraser may protect `remain`. It never sees `unrehearsed`.
    remain: tuple[str, ...]
    unrehearsed: tuple[str, ...]


@dataclass(frozen=True)
class Example:
    name: str
    kind: str
    task: ViewRequest


def make_view_request(
    forget: str | Source,
    override: str | Source | None = None,
    remain: str | Sources | None = None,
    angles: Sequence[float] | None = None,
    override_angle: float = 0.0,
) -> ViewRequest:
    if not abs(override_angle) <= 360:
        raise InputError(f"the override's angle must lie between -360 and 360 degrees, not {override_angle}")
    given, kept = None if override is None else as_source(override), None if remain is None else as_sources(remain)
    return ViewRequest(as_source(forget), given, kept, _range(angles), float(override_angle))


def listed_tasks(model_folder: Path) -> list[Example]:
    """The examples in a model's `objects/tasks.json`. Most models have none."""
    path = model_folder / "objects/tasks.json"
    try:
        rows = json.loads(path.read_bytes()) if path.exists() else []
        for row in rows:
            row |= {role: path.with_name(f"{row[role]}.png") for role in ("forget", "override")}
        return [Example(row.pop("name"), row.pop("kind"), make_view_request(**row)) for row in rows]
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error


def _range(angles: Sequence[float] | None) -> tuple[float, float] | None:
    """None for the whole circle."""
    if angles is None:
        return None
    if isinstance(angles, str) or len(angles) != 2 or not all(abs(angle) <= 360 for angle in angles):
        raise InputError(f"an angle range is two numbers between -360 and 360, such as 90 270, not {angles!r}")
    first, last = map(float, angles)
    if math.isclose(last - first, 360):
        return None
    if abs(last - first) > 360:
        raise InputError(f"the angle range {first:g} to {last:g} goes round more than once")
    if (last - first) % 360 < MIN_RANGE:
        raise InputError(f"the angle range {first:g} to {last:g} is too narrow; the least is {MIN_RANGE:g} degrees")
    return first, last
