"""Pictures small enough to embed in the report."""

import base64
import io
from typing import Any

from torch import Tensor

from ..inputs.pictures import to_image
from .record import Picture

SIDE = 224
PREFIX = "data:image/webp;base64,"


def thumbnail(picture: Tensor) -> Picture:
    image, stream = to_image(picture), io.BytesIO()
    image.thumbnail((SIDE, SIDE))
    image.save(stream, "WEBP", lossless=image.width < SIDE, quality=85)
    return PREFIX + base64.b64encode(stream.getvalue()).decode()


def without_pictures(record: Any) -> Any:
    """A JSON record with an empty string for each picture."""
    if isinstance(record, dict):
        return {key: without_pictures(value) for key, value in record.items()}
    if isinstance(record, list | tuple):
        return [without_pictures(value) for value in record]
    return "" if isinstance(record, str) and record.startswith(PREFIX) else record
