"""The user's own code, which runs only where the user names it."""

import inspect
import pkgutil
import runpy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from .errors import InputError, first_line


def is_plugin(name: str) -> bool:
    return ":" in name


def source_file(name: str) -> Path | None:
    """Where a plug-in's code lies. A module is imported to find that out; a file is not run."""
    source = name.rpartition(":")[0]
    if source.endswith(".py"):
        return Path(source).expanduser()
    file = getattr(inspect.getmodule(load_plugin(name)), "__file__", None)
    return Path(file) if file else None


def load_plugin(name: str) -> Callable[..., Any]:
    """`package.module:function` or `file.py:function`."""
    source, _, attribute = name.rpartition(":")
    try:
        if source.endswith(".py"):
            file = Path(source).expanduser().resolve()
            found = _run_file(file, file.read_bytes()).get(attribute)
        else:
            found = pkgutil.resolve_name(name)
    except Exception as error:  # whatever the user's module raises as it loads
        raise InputError(f"cannot load {name}: {first_line(error)}") from error
    if not callable(found):
        raise InputError(f"{name} is not a function; write package.module:function or file.py:function")
    function: Callable[..., Any] = found
    return function


@cache
def _run_file(file: Path, _content: bytes) -> dict[str, Any]:
    """Once for each content, so that an edited file is run anew."""
    return runpy.run_path(str(file))
