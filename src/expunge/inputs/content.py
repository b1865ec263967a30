"""Inputs are known by their content, so that they may move."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..errors import InputError, first_line
from ..plugins import is_plugin, source_file
from .images import MAX_IMAGES, image_files

BLOCK = 2**20
KEYWORDS = {("judge.second", "auto"), ("judge.second", "none")}  # which name no file


def content_hash(path: Path, most_images: int = MAX_IMAGES) -> str:
    """Of a file, or of a folder's images."""
    return files_hash([path] if path.is_file() else image_files(path, most_images))


def tree_hash(path: Path) -> str:
    """Of a file, or of all the files in a folder, such as a judge's."""
    return files_hash(sorted(filter(Path.is_file, path.glob("[!.]*"))) if path.is_dir() else [path])


def files_hash(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    try:
        for file in files:
            with file.open("rb") as stream:
                while block := stream.read(BLOCK):
                    digest.update(block)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror or first_line(error)}") from error
    return digest.hexdigest()


def local_path(name: str) -> Path | None:
    """The file or folder behind a plug-in or a model's name. A hub id has none."""
    if name and (path := Path(name).expanduser()).exists():
        return path
    return source_file(name) if is_plugin(name) else None


def named_files(settings: object, sections: Sequence[str], plugins: Mapping[str, str]) -> dict[str, Path]:
    """The user's own judges, masks and code that a run reads, by the setting or role that names each."""
    keys = [("judge", "function"), ("judge", "model"), ("judge", "second"), ("judge", "detector"), ("mace", "masks")]
    names = {
        f"{section}.{key}": getattr(getattr(settings, section), key) for section, key in keys if section in sections
    }
    names = {role: name for role, name in names.items() if (role, name) not in KEYWORDS}
    names |= {role: name for role, name in plugins.items() if is_plugin(name)}
    return {role: path for role, name in names.items() if (path := local_path(name))}
