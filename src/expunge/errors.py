"""Errors whose message is one line, written for the user."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The request cannot be carried out as given."""


class RunError(RuntimeError):
    """A valid request failed on the way, for instance because training diverged."""


def first_line(error: BaseException) -> str:
    """The gist of another library's error."""
    return next((line for line in str(error).splitlines() if line.strip()), type(error).__name__).strip()


def out_of_memory(error: BaseException) -> bool:
    """torch has a class for it only on CUDA."""
    return isinstance(error, MemoryError) or bool(re.search("out of memory|allocate memory", str(error)))


def disk_full(error: BaseException) -> bool:
    return _caused_by(error, "No space left|[Qq]uota exceeded|not enough space")


def file_too_large(error: BaseException) -> bool:
    return _caused_by(error, "File too large")


def _caused_by(error: BaseException | None, pattern: str) -> bool:
    """safetensors and torch wrap the system's error in their own."""
    return error is not None and (bool(re.search(pattern, str(error))) or _caused_by(error.__context__, pattern))


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Round the imports that one of the package's extras provides."""
    try:
        yield
    except ImportError as error:
        raise InputError(f"this needs an extra: pip install 'expunge[{extra}]' ({first_line(error)})") from error
