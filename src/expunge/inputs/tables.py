"""TOML files as dataclasses. A key that is misspelt or of the wrong type is refused by name."""

import tomllib
from dataclasses import MISSING, fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Any, cast, get_args, get_origin

from ..errors import InputError, first_line


def read_table[T](kind: type[T], file: Path, what: str) -> T:
    """A class may list other names for its fields in `synonyms`. With `by_name`, text alone gives its first field."""
    try:
        return _build(kind, tomllib.loads(file.read_text(encoding="utf-8-sig")), "")
    except UnicodeError as error:
        raise InputError(f"cannot use the {what} {file}: save it as UTF-8") from error
    except (OSError, ValueError) as error:
        hint = "; write paths with / or in 'single quotes'" if "\\" in str(error) or "hex" in str(error) else ""
        raise InputError(f"cannot use the {what} {file}: {first_line(error)}{hint}") from error


def _build[T](kind: type[T], table: Any, place: str) -> T:
    declared = fields(kind)  # type: ignore[arg-type]
    if isinstance(table, str) and getattr(kind, "by_name", False):
        table = {declared[0].name: table}
    if not isinstance(table, dict):
        raise InputError(f"{place.rstrip('.')} must be a table")
    known, values = {each.name: each for each in declared}, {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if (name := getattr(kind, "synonyms", {}).get(name, name)) not in known:
            close = get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
            raise InputError(f"there is no key called {place}{key}; {hint}")
        if name in values:
            raise InputError(f"{place}{key} repeats {place}{name}")
        values[name] = _checked(known[name].type, value, place + key)
    for each in declared:
        if each.name not in values and each.default is MISSING and each.default_factory is MISSING:
            raise InputError(f"{place}{each.name} is missing")
    return kind(**values)


def _checked(kind: Any, value: Any, place: str) -> Any:
    if is_dataclass(kind):
        return _build(cast(type, kind), value, f"{place}.")
    if get_origin(kind) is list:
        return [_checked(get_args(kind)[0], item, place) for item in (value if isinstance(value, list) else [value])]
    allowed = get_args(kind) if isinstance(kind, UnionType) else (get_origin(kind) or kind,)
    if type(value) not in allowed:
        wanted = {int: "a whole number", bool: "true or false", str: "text"}.get(allowed[0], "a table")
        raise InputError(f"{place} must be {wanted}, not {value!r}")
    return value
