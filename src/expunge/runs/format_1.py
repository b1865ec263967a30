"""Reading what expunge 0.1.0 stored. It recorded settings, but not which of them the user had asked for."""

import tomllib
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..settings.layers import Changes, change, own_settings, scaled, select
from ..settings.schema import Effort, Family, Settings
from ..settings.strength import eases_a_pass

VERSION = "0.1.0"


def defaults(home: Path, family: Family) -> Changes:
    """A model's settings before the user's. Those by which its own file eased a pass are not brought back."""
    own = select(own_settings(home), lambda *setting: not eases_a_pass(*setting))
    values = asdict(change(_released(family), own))
    return select(values, lambda section, key, _: key in _tables()["all"].get(section, {}))


def upgraded_run(stored: dict[str, Any], home: Path, family: Family, effort: Effort) -> dict[str, Any]:
    """A `run.json` as today's. A setting was asked for if it differs from what that release would have chosen."""
    stored = dict(stored)
    values = stored.pop("settings", None) or {"sampling": stored.pop("sampling")}
    unasked = asdict(scaled(change(_released(family), own_settings(home)), effort))
    asked = select(values, lambda section, key, value: value != unasked[section][key])
    kept = select(values, lambda section, key, value: key in asked[section] or not eases_a_pass(section, key, value))
    return stored | {"settings": kept, "asked": {name: list(keys) for name, keys in asked.items()}, "effort": effort}


def require_unedited(record: Path, files: Iterable[Path]) -> None:
    """That release kept no hash of the user's code, so only its date can show an edit."""
    if edited := next((file for file in files if file.stat().st_mtime > record.stat().st_mtime), None):
        raise InputError(f"{edited} has changed since the run in {record.parent} began; choose a new folder")


def _released(family: Family) -> Settings:
    tables = _tables()
    return change(change(Settings(), tables["all"]), tables.get(family, {}))


def _tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
