"""Atomic writes, and where the bundled models lie."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BUNDLED = Path(__file__).parent / "bundled"


@contextmanager
def atomically(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` only if the block succeeds.

    What is `durable` reaches the disk first, so that not even a power cut leaves half of it.
    """
    scratch = path.with_name(f".{path.name}.partial")
    remove(scratch)
    try:
        yield scratch
        for file in filter(Path.is_file, [scratch, *scratch.rglob("*")] if durable else []):
            with file.open("r+b") as stream:
                os.fsync(stream.fileno())
        scratch.replace(path)
    finally:
        remove(scratch)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
