"""Pictures small enough to embed in the report."""

import base64
import io

from torch import Tensor

from ..inputs.pictures import to_image
from .record import Picture

SIDE = 224


def thumbnail(picture: Tensor) -> Picture:
    image, stream = to_image(picture), io.BytesIO()
    image.thumbnail((SIDE, SIDE))
    image.save(stream, "WEBP", lossless=image.width < SIDE, quality=85)
    return "data:image/webp;base64," + base64.b64encode(stream.getvalue()).decode()
