"""What has been erased from a model. It travels with the weights, so it holds no tokens, pictures or paths."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from ..errors import InputError, first_line

FORMAT = 1
FILE, METADATA_KEY = "expunge-ledger.json", "expunge.ledger"


@dataclass(frozen=True)
class Takedown:
    ticket: str
    source: str  # the model that it was erased from: a bundled name, a hub id, or the last part of a path
    source_sha256: str
    method: str
    seed: int
    expunge: str
    # What was asked of each concept, with hashes in place of files.
    concepts: list[dict[str, Any]]
    settings: dict[str, dict[str, Any]]


def write_ledger(takedowns: list[Takedown]) -> str:
    return json.dumps({"format": FORMAT, "takedowns": list(map(asdict, takedowns))}, indent=1) + "\n"


def read_ledger(text: str | bytes, model: str) -> list[Takedown]:
    try:
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise ValueError("a later version of expunge wrote it")
        return [Takedown(**entry) for entry in stored["takedowns"]]
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"cannot read the ledger of {model}: {first_line(error)}") from error
