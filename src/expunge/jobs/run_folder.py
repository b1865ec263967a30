"""The output folder: one run owns it, can resume in it, and never writes over anything else."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .. import processes
from ..errors import InputError, RunError, disk_full, first_line, out_of_memory
from ..files import write_text

FORMAT, MARK = 1, "expunge_run"
RECORD, LOCK, WORK = "run.json", ".lock", "work"
LESS_MEMORY = "use a new folder with a lower --hardware.batch and --sampling.batch, or --hardware.update low-rank"


@contextmanager
def run_folder(out: str | Path, identity: dict[str, Any], inputs: Sequence[Path | None]) -> Iterator[Path]:
    """Own `out` for the run that `identity` describes."""
    try:
        with ExitStack() as held:
            yield processes.by_leader(lambda: held.enter_context(_owned(out, identity, inputs)))
            processes.wait_for_all()
    except Exception as error:
        if disk_full(error):
            raise RunError(
                f"the disk that holds {out} is full; make room, and run the same command to resume"
            ) from error
        if out_of_memory(error):
            raise RunError(f"out of memory; free some and run the same command to resume, or {LESS_MEMORY}") from error
        raise


@contextmanager
def _owned(out: str | Path, identity: dict[str, Any], inputs: Sequence[Path | None]) -> Iterator[Path]:
    """`work/` holds recovered tokens, which unlock the concept, so it goes as soon as the run ends well."""
    folder = check_folder(out, inputs, RECORD)
    existed = folder.exists()
    identity = json.loads(json.dumps({MARK: FORMAT, **identity}, default=str))
    try:
        with _locked(folder):
            fresh = not (folder / RECORD).exists()
            if fresh:
                write_text(folder / RECORD, json.dumps(identity, indent=2) + "\n")
            else:
                _check_same_run(folder, identity)
            try:
                yield folder
            except InputError:
                if fresh and _contents(folder) <= {RECORD, WORK}:  # no result yet: make way for the corrected command
                    shutil.rmtree(folder / WORK, ignore_errors=True)
                    (folder / RECORD).unlink()
                raise
            shutil.rmtree(folder / WORK, ignore_errors=True)
    finally:
        if not existed and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def check_folder(out: str | Path, inputs: Sequence[Path | None], record: str) -> Path:
    """A folder that is new, empty or marked as ours by `record`, and lies apart from every input."""
    folder = Path(out).expanduser().resolve()
    for source in (path.resolve() for path in inputs if path):
        if folder.is_relative_to(source) or source.is_relative_to(folder):
            raise InputError(f"the output folder {out} overlaps the input {source}; choose another")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{out} is a file, not a folder")
    if _contents(folder) and not _is_ours(folder / record):
        raise InputError(f"{out} already holds other files; choose a new or empty folder")
    return folder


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


def _check_same_run(folder: Path, identity: dict[str, Any]) -> None:
    if difference := next(_differences(json.loads((folder / RECORD).read_bytes()), identity, ""), None):
        raise InputError(f"{folder} holds another run ({difference}); choose a new folder")


def _differences(stored: Any, wanted: Any, name: str) -> Iterator[str]:
    """Only what the stored run recorded is compared, so a run survives the arrival of new settings."""
    if isinstance(stored, dict) and isinstance(wanted, dict):
        for key, value in stored.items():
            yield from _differences(value, wanted.get(key), f"{name}.{key}".lstrip("."))
    elif stored != wanted:
        yield f"its {name} is {stored!r:.70}, not {wanted!r:.70}"
