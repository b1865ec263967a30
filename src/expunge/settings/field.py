"""How a section and a setting are declared."""

from dataclasses import field
from typing import Any, cast, dataclass_transform

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass


@dataclass_transform(frozen_default=True)
def section[T](kind: type[T]) -> type[T]:
    """Strict, so that `true` is no number and `"5"` no 5."""
    return cast(type[T], dataclass(kind, frozen=True, config=ConfigDict(strict=True)))


def setting(default: Any, meaning: str, low: float | None = None, high: float | None = None) -> Any:
    return field(default=Field(default, ge=low, le=high), metadata={"help": meaning, "low": low, "high": high})
