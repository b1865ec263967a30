"""Images small enough to embed in the report."""

import base64
import io
from typing import Any

from torch import Tensor

from ..inputs.images import to_pillow
from .report import DataUri

SIDE = 224
PREFIX = "data:image/webp;base64,"


def thumbnail(image: Tensor) -> DataUri:
    small, stream = to_pillow(image), io.BytesIO()
    small.thumbnail((SIDE, SIDE))
    small.save(stream, "WEBP", lossless=small.width < SIDE, quality=85)
    return PREFIX + base64.b64encode(stream.getvalue()).decode()


def without_images(record: Any) -> Any:
    """A JSON record with an empty string for each image."""
    if isinstance(record, dict):
        return {key: without_images(value) for key, value in record.items()}
    if isinstance(record, list | tuple):
        return [without_images(value) for value in record]
    return "" if isinstance(record, str) and record.startswith(PREFIX) else record
