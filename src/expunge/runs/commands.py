"""A run's options as the flags that a person would type, for the command that a report suggests."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..report.advice import Commands
from ..settings.layers import Changes
from ..settings.schema import AUDIT_SECTIONS


def commands_for(
    original: str, erased: str, options: Mapping[str, Any], settings: Changes | None, out: str | Path
) -> Commands:
    def changes(audited: bool) -> dict[str, Any]:
        tables = ((name, table) for name, table in (settings or {}).items() if name in AUDIT_SECTIONS or not audited)
        return {f"{name}.{key}": str(value) for name, table in tables for key, value in table.items()}

    erase = ["expunge", "erase", original, *_flags({**options, **changes(False)})]
    audit = ["expunge", "audit", erased, "--original", original, *_flags({**options, **changes(True)})]
    return Commands(erase, audit, f"{Path(out)}-next")


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag, values = "--" + name.replace("_", "-"), list(value) if isinstance(value, list | tuple) else [value]
        if value is True:
            yield flag
        elif name == "concept":
            yield from (word for each in values for word in (flag, each))
        elif value is not None and value is not False and values:
            yield from (flag, *map(str, values))
