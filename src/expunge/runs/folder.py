"""The output folder: one run owns it, and never writes over or deletes anything that it did not write."""

import errno
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError, RunError, disk_full, file_too_large, first_line, out_of_memory
from ..files import write_text
from ..training.cache import clear_cache

MARK = "expunge_run"  # the key of a record's format number
RECORD, LOCK, WORK = "run.json", ".expunge-lock", "work"
LESS_MEMORY = "use a new folder with a lower --hardware.batch and --sampling.batch, or --hardware.update low-rank"


@contextmanager
def owning(out: str | Path, record: dict[str, object], inputs: Sequence[Path | None]) -> Iterator[Path]:
    """Lock `out`, and write `record` if it is new.

    `work/` holds recovered tokens, which unlock the concept, so it is cleared as soon as the run ends well.
    """
    folder = check_folder(out, inputs, RECORD)
    existed = folder.exists()
    try:
        with _locked(folder):
            if fresh := not (folder / RECORD).exists():
                write_text(folder / RECORD, json.dumps(record, indent=2) + "\n")
            try:
                yield folder
            except InputError:
                if fresh and _contents(folder) <= {RECORD, WORK}:  # no result yet: make way for the corrected command
                    clear_cache(folder / WORK)
                    (folder / RECORD).unlink()
                raise
            clear_cache(folder / WORK)
    finally:
        if not existed and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def check_folder(out: str | Path, inputs: Sequence[Path | None], record: str) -> Path:
    """A folder that is new, empty or marked as ours by `record`, and lies apart from every input."""
    try:
        folder = Path(out).expanduser().resolve()
        with suppress(FileNotFoundError):
            folder.stat()
    except OSError as error:
        cause = "its symbolic links form a loop" if error.errno == errno.ELOOP else error.strerror
        raise InputError(f"cannot write to {out}: {cause}") from error
    for source in (path.resolve() for path in inputs if path):
        if folder.is_relative_to(source) or source.is_relative_to(folder):
            raise InputError(f"the output folder {out} overlaps the input {source}; choose another")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{out} is a file, not a folder")
    if _contents(folder) and not _is_ours(folder / record):
        raise InputError(f"{out} already holds other files; choose a new or empty folder")
    return folder


@contextmanager
def explaining_failures(out: str | Path) -> Iterator[None]:
    """One line for a failure of the machine, whichever library met it."""
    try:
        yield
    except Exception as error:
        resume = "run the same command to resume"
        if disk_full(error):
            raise RunError(f"the disk that holds {out} is full; make room, and {resume}") from error
        if file_too_large(error):
            raise RunError(
                f"a file in {out} is past this system's limit on file size; raise it, and {resume}"
            ) from error
        if out_of_memory(error):
            raise RunError(f"out of memory; free some and {resume}, or {LESS_MEMORY}") from error
        raise


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"another run is using {folder}") from error
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {first_line(error)}") from error
    try:
        with held:
            yield
    finally:
        (folder / LOCK).unlink(missing_ok=True)


def _contents(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("[!.]*")}


def _is_ours(record: Path) -> bool:
    try:
        stored = json.loads(record.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(stored, dict) and MARK in stored
