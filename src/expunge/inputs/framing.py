"""An image of one object, as Zero123 expects it: on white, centred and padded."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from torch import Tensor

from ..errors import InputError
from .images import Source, describe, on_white, open_image, to_tensor

FILLED = 200 / 256  # of the frame, by the object's longer side
WHITE = 240  # JPEG leaves a white background a little grey
STRONG = 160  # ink that JPEG's ringing never reaches
FAINT = 16  # cutting out leaves a haze of alpha
MIN_CLEAR = 0.25  # of the border: an object that is cropped tightly touches the rest
MIN_SIDE = 8


def read_object(file: Source, size: int) -> Tensor:
    return framed(open_image(file), size, describe(file))


def framed(image: Image.Image, size: int, name: str) -> Tensor:
    """`image` is RGBA. The object is what is opaque, if it was cut out, and else what is not white."""
    alpha, flat = np.asarray(image.getchannel("A")), on_white(image)
    # Faint ink counts only in patches, so that specks of ringing do not widen the object.
    patches = np.asarray(flat.convert("L").filter(ImageFilter.MedianFilter(3))) < WHITE
    inked = patches | (np.asarray(flat).min(axis=2) < STRONG)
    present = alpha > FAINT if _border(alpha <= FAINT) >= MIN_CLEAR else inked
    if not (inked & present).any() or all(low == high for low, high in image.getextrema()):  # type: ignore[misc]
        raise InputError(f"the image {name} is empty")
    if _border(~present) < MIN_CLEAR:
        raise InputError(f"the image {name} has a background; cut the object out, onto white or transparency")
    cut = flat.crop(Image.fromarray(present).getbbox())
    if max(cut.size) < MIN_SIDE:
        raise InputError(f"the object in {name} is only {max(cut.size)} pixels across; the least is {MIN_SIDE}")
    side = round(max(cut.size) / FILLED)
    canvas = Image.new("RGB", (side, side), "white")
    canvas.paste(cut, ((side - cut.width) // 2, (side - cut.height) // 2))
    return to_tensor([canvas.resize((size, size), Image.Resampling.LANCZOS)])[0]


def _border(mask: NDArray[np.bool_]) -> float:
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())
