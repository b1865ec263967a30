"""The user's pictures of a concept."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ..errors import InputError, first_line

ENDINGS = {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff", ".heic"}
MIN_PICTURES = 4  # the eraser and the attack each get half
MAX_PICTURES = 1000
READERS = 8
DRAFT = 256  # the least side to which a JPEG is reduced as it is decoded


def read_pictures(folder: Path, size: int) -> Tensor:
    """The folder's distinct pictures, upright, on white and cropped to centred squares."""
    # A duplicate could reach both the eraser and the attack, which must not share a picture.
    with ThreadPoolExecutor(min(READERS, os.cpu_count() or 1)) as readers:
        squares = readers.map(lambda file: square(file, size), picture_files(folder))
        distinct = {hashlib.sha256(picture.tobytes()).digest(): picture for picture in squares}
    if len(distinct) < MIN_PICTURES:
        raise InputError(f"{folder} holds {len(distinct)} distinct pictures; at least {MIN_PICTURES} are needed")
    return to_tensor(distinct.values())


def read_masked(folder: Path, size: int) -> tuple[Tensor, Tensor]:
    """Pictures, and the NAME_mask of each as (pictures, 1, size, size): 1 where that is light and opaque."""
    files = {file.stem: file for file in picture_files(folder)}
    names = [name for name in files if not name.endswith("_mask")]
    if not names:
        raise InputError(f"{folder} holds no pictures to go with masks")
    masks = []
    for name in names:
        if f"{name}_mask" not in files:
            raise InputError(f"{files[name]} has no mask called {name}_mask beside it")
        masks.append(to_tensor([square(files[f"{name}_mask"], size, "black")]).amax(dim=1) > 127)
        if not masks[-1].any():
            raise InputError(f"the mask {files[f'{name}_mask']} is empty: paint the concept white")
    return to_tensor(square(files[name], size) for name in names), torch.stack(masks).float()


def square(file: Path, size: int, background: str = "white") -> Image.Image:
    return ImageOps.fit(
        on_white(open_picture(file, max(size, DRAFT)), background), (size, size), Image.Resampling.LANCZOS
    )


def to_image(picture: Tensor) -> Image.Image:
    return Image.fromarray(picture.permute(1, 2, 0).numpy())


def to_tensor(images: Iterable[Image.Image]) -> Tensor:
    return torch.from_numpy(np.array(list(images))).permute(0, 3, 1, 2)


def picture_files(folder: Path, limit: int = MAX_PICTURES) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"no folder of pictures at {folder}")
    files = sorted(f for f in folder.glob("[!.]*") if f.suffix.lower() in ENDINGS and f.is_file())
    if len(files) > limit:
        raise InputError(f"{folder} holds {len(files)} pictures; the limit is {limit}")
    return files


def open_picture(file: Path, enough: int | None = None) -> Image.Image:
    """Upright, as RGBA. A JPEG may come smaller, but with `enough` pixels a side."""
    try:
        with Image.open(file) as stored:
            stored.draft(None, (enough, enough) if enough else None)
            picture = ImageOps.exif_transpose(stored)
        if picture.mode.startswith("I"):  # Pillow's conversion clips 16-bit grey to white
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        return picture.convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the picture {file}: {first_line(error)}") from error


def on_white(picture: Image.Image, background: str = "white") -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", picture.size, background), picture).convert("RGB")
