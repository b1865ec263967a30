"""Inputs are known by their content, so that they may move."""

import hashlib
from pathlib import Path

from .pictures import MAX_PICTURES, picture_files


def content_hash(path: Path, most_pictures: int = MAX_PICTURES) -> str:
    """Of a file, or of a folder's pictures."""
    digest = hashlib.sha256()
    for file in [path] if path.is_file() else picture_files(path, most_pictures):
        digest.update(file.read_bytes())
    return digest.hexdigest()
