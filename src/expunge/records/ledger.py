"""What has been erased from a model.

A ledger travels with the weights, so by default its takedowns are sealed: each has an id and no names. The whole
ledger stays in the run folder. Neither holds tokens, images, paths or code.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from ..errors import InputError, first_line
from .formats import FORMATS, require_known

FILE, METADATA_KEY = "expunge-ledger.json", "expunge.ledger"


@dataclass(frozen=True)
class Takedown:
    ticket: str = ""
    source: str = ""  # the model that it was erased from: a bundled name, a hub id, or the last part of a path
    source_sha256: str = ""
    method: str = ""
    seed: int = 0
    expunge: str = ""
    # What was asked of each concept, with hashes in place of files.
    concepts: list[dict[str, Any]] = field(default_factory=list)
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    id: str = ""  # empty in format 1
    count: int = 0  # of its concepts

    @property
    def sealed(self) -> bool:
        return not self.concepts


def write_ledger(takedowns: Iterable[Takedown], sealed: bool = False) -> str:
    entries = [{"id": each.id, "count": each.count} if sealed or each.sealed else asdict(each) for each in takedowns]
    return json.dumps({"format": FORMATS["ledger"], "takedowns": entries}, indent=1) + "\n"


def read_ledger(text: str | bytes, model: str) -> list[Takedown]:
    try:
        stored = json.loads(text)
        require_known("ledger", stored["format"], "it")
        return [Takedown(**{"count": len(entry.get("concepts", ()))} | entry) for entry in stored["takedowns"]]
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"cannot read the ledger of {model}: {first_line(error)}") from error
