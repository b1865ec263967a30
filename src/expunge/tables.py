"""Checking TOML and settings with pydantic. A mistake is refused by name, in one line."""

import tomllib
from collections.abc import Callable, Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from .errors import InputError, first_line

WANTED = {
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "string_type": "text",
    "dict_type": "a table",
    "model_type": "a table",
}


class UnknownKey(ValueError):
    def __init__(self, key: str, known: Collection[str]) -> None:
        self.key, self.known = key, known

    def explained(self, noun: str, prefix: str) -> InputError:
        close = get_close_matches(self.key, self.known, n=1)
        typed = prefix if noun == "setting" else ""  # a flag names its section, and a key in a file does not
        hint = f"did you mean {typed}{close[0]}?" if close else f"choose from {', '.join(self.known)}"
        return InputError(f"there is no {noun} called {prefix}{self.key}; {hint}")


class Table(BaseModel):
    """A table as people type it: with dashes or underscores, and a lone value for a list of one."""

    model_config = ConfigDict(frozen=True, strict=True)
    synonyms: ClassVar[dict[str, str]] = {}
    shorthand: ClassVar[str] = ""  # the key that text alone gives

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, table: Any) -> Any:
        if isinstance(table, str) and cls.shorthand:
            return {cls.shorthand: table}
        if not isinstance(table, dict):
            return table
        values: dict[str, Any] = {}
        for key, value in table.items():
            name = cls.synonyms.get(key.replace("-", "_"), key.replace("-", "_"))
            if name not in cls.model_fields:
                raise UnknownKey(key, cls.model_fields)
            if name in values:
                raise ValueError(f"{key} repeats {name}")
            lone = get_origin(cls.model_fields[name].annotation) is list and not isinstance(value, list)
            values[name] = [value] if lone else value
        return values


def read_toml[T](file: Path, what: str, check: Callable[[dict[str, Any]], T]) -> T:
    try:
        return check(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise InputError(f"cannot use the {what} {file}: {one_line(error)}") from error
    except UnicodeError as error:
        raise InputError(f"cannot use the {what} {file}: save it as UTF-8") from error
    except (OSError, ValueError) as error:
        hint = "; write paths with / or in 'single quotes'" if "\\" in str(error) or "hex" in str(error) else ""
        raise InputError(f"cannot use the {what} {file}: {first_line(error)}{hint}") from error


def one_line(error: ValidationError, *outer: str) -> InputError:
    """The first mistake. `outer` names the tables that the checked one lies in."""
    first = error.errors()[0]
    path = [*outer, *(part for part in first["loc"] if isinstance(part, str) and part not in ("str", "int"))]
    place, prefix = ".".join(path), "".join(f"{part}." for part in path)
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKey):
        return cause.explained("key", prefix)
    if first["type"] == "missing":
        return InputError(f"{place} is missing")
    if first["type"] == "literal_error":
        choices = first["ctx"]["expected"].replace("'", "").replace(" or ", ", ")
        return InputError(f"{place} must be one of {choices}, not {first['input']!r:.60}")
    if first["type"] in WANTED:
        return InputError(f"{place} must be {WANTED[first['type']]}, not {first['input']!r:.60}")
    return InputError(f"{place} {cause or first['msg']}".strip())
