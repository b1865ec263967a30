"""`comparison.json`: which study owns a folder, and the defaults that its cells were measured under."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..checkpoints.checkpoint import Checkpoint
from ..errors import InputError
from ..records.formats import FORMATS
from ..report.comparison import PLACE
from ..runs import format_1
from ..runs.folder import MARK
from ..settings.layers import Changes, defaults
from ..version import __version__

RECORD = "comparison.json"


def head_of(stored: dict[str, Any], study: Path, folder: Path, checkpoints: Sequence[Checkpoint]) -> dict[str, Any]:
    """A comparison keeps the defaults that it began with, so that old and new cells meet the same audit."""

    def first_defaults(checkpoint: Checkpoint) -> Changes:
        if stored.get("format") == 1:
            return format_1.defaults(checkpoint.home, checkpoint.family)
        return asdict(defaults(checkpoint.home, checkpoint.family))

    study, same_drive = study.resolve(), study.resolve().anchor == folder.anchor
    place = study.relative_to(folder, walk_up=True) if same_drive else study
    return {
        MARK: FORMATS["comparison"],
        "format": FORMATS["comparison"],
        "expunge": stored.get("expunge", format_1.VERSION) if stored else __version__,
        "study_file": hashlib.sha256(place.as_posix().encode()).hexdigest(),
        "defaults": {each.sha256 + each.home_sha256: first_defaults(each) for each in checkpoints}
        | stored.get("defaults", {}),
    }


def require_same_study(
    stored: dict[str, Any], head: dict[str, Any], cells: Sequence[dict[str, Any]], folder: Path
) -> None:
    """Tables are replaced only by an edit of their own study, or by one that has all of their cells."""

    def shared(*names: str) -> list[bool]:
        present = {tuple(cell[name] for name in names) for cell in cells}
        return [tuple(cell[name] for name in names) in present for cell in stored.get("cells", [])]

    if "study_file" in stored:
        edited = stored["study_file"] == head["study_file"] and any(shared("concept"))
    else:  # format 1 did not say which file it came from
        methods = [cell["method"] != "original" for cell in stored.get("cells", [])]
        edited = all(shared(*PLACE)) or any(same and own for same, own in zip(shared("key"), methods, strict=True))
    if not edited and not all(shared("key")):
        raise InputError(f"{folder} holds another study; choose a new folder")
