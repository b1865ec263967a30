"""The format number of everything that expunge stores. Each release reads its own formats and all earlier ones."""

import json
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError, first_line

type Stored = Literal["run folder", "report", "ledger", "comparison", "diagnosis", "threshold study", "image index"]
FORMATS: dict[Stored, int] = {
    "run folder": 2,
    "report": 2,
    "ledger": 2,
    "comparison": 2,
    "diagnosis": 1,
    "threshold study": 1,
    "image index": 1,
}


def require_known(kind: Stored, number: object, what: object) -> None:
    if not isinstance(number, int) or number > FORMATS[kind]:
        raise InputError(
            f"{what} is a {kind} of format {number}, and this version reads up to format {FORMATS[kind]}; "
            "upgrade expunge"
        )


def read_record(kind: Stored, file: Path, key: str = "format") -> dict[str, Any]:
    """`key` holds its format number."""
    try:
        stored = dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot read {file}: {first_line(error)}") from error
    require_known(kind, stored.get(key), file)
    return stored
