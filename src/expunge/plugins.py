"""The user's own code, which runs only where the user names it."""

import pkgutil
import runpy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from .errors import InputError, first_line


def is_plugin(name: str) -> bool:
    return ":" in name


@cache
def load_plugin(name: str) -> Callable[..., Any]:
    """`package.module:function` or `file.py:function`."""
    source, _, attribute = name.rpartition(":")
    try:
        if source.endswith(".py"):
            found = runpy.run_path(str(Path(source).expanduser())).get(attribute)
        else:
            found = pkgutil.resolve_name(name)
    except Exception as error:  # whatever the user's module raises as it loads
        raise InputError(f"cannot load {name}: {first_line(error)}") from error
    if not callable(found):
        raise InputError(f"{name} is not a function; write package.module:function or file.py:function")
    function: Callable[..., Any] = found
    return function
