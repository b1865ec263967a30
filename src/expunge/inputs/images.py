"""The user's images of a concept."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ..errors import InputError, first_line

type Source = Path | Image.Image
type Sources = Path | tuple[Source, ...]
ENDINGS = {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff", ".heic"}
MIN_IMAGES = 4  # the eraser and the attack each get half
MAX_IMAGES = 1000
READERS = 8
DRAFT = 256  # the least side to which a JPEG is reduced as it is decoded


def as_sources(given: str | Path | Iterable[Image.Image | str | Path]) -> Sources:
    """A folder, or a list of images and files."""
    return Path(given).expanduser() if isinstance(given, str | Path) else tuple(map(as_source, given))


def as_source(given: Image.Image | str | Path) -> Source:
    if not isinstance(given, Image.Image | str | Path):
        raise InputError(f"an image is a Pillow image or a path, not {type(given).__name__}")
    return given if isinstance(given, Image.Image) else Path(given).expanduser()


def listed_images(given: Sources) -> Sequence[Source]:
    if isinstance(given, tuple) and len(given) > MAX_IMAGES:
        raise InputError(f"{len(given)} images are too many; the limit is {MAX_IMAGES}")
    return image_files(given) if isinstance(given, Path) else given


def describe(given: Source | Sources) -> str:
    return str(given) if isinstance(given, Path) else "the list" if isinstance(given, tuple) else "that was given"


def read_images(given: Sources, size: int) -> Tensor:
    """The distinct ones, upright, on white and cropped to centred squares."""
    # A duplicate could reach both the eraser and the attack, which must not share an image.
    with ThreadPoolExecutor(min(READERS, os.cpu_count() or 1) if isinstance(given, Path) else 1) as readers:
        squares = readers.map(lambda source: square(source, size), listed_images(given))
        distinct = {hashlib.sha256(image.tobytes()).digest(): image for image in squares}
    if len(distinct) < MIN_IMAGES:
        raise InputError(f"{describe(given)} holds {len(distinct)} distinct images; at least {MIN_IMAGES} are needed")
    return to_tensor(distinct.values())


def read_masked(folder: Path, size: int) -> tuple[Tensor, Tensor]:
    """Images, and the NAME_mask of each as (images, 1, size, size): 1 where that is light and opaque."""
    files = {file.stem: file for file in image_files(folder)}
    names = [name for name in files if not name.endswith("_mask")]
    if not names:
        raise InputError(f"{folder} holds no images to go with masks")
    masks = []
    for name in names:
        if f"{name}_mask" not in files:
            raise InputError(f"{files[name]} has no mask called {name}_mask beside it")
        masks.append(to_tensor([square(files[f"{name}_mask"], size, "black")]).amax(dim=1) > 127)
        if not masks[-1].any():
            raise InputError(f"the mask {files[f'{name}_mask']} is empty: paint the concept white")
    return to_tensor(square(files[name], size) for name in names), torch.stack(masks).float()


def square(file: Source, size: int, background: str = "white") -> Image.Image:
    return ImageOps.fit(
        on_white(open_image(file, max(size, DRAFT)), background), (size, size), Image.Resampling.LANCZOS
    )


def to_pillow(image: Tensor) -> Image.Image:
    return Image.fromarray(image.permute(1, 2, 0).numpy())


def to_tensor(images: Iterable[Image.Image]) -> Tensor:
    return torch.from_numpy(np.array(list(images))).permute(0, 3, 1, 2)


def image_files(folder: Path, limit: int = MAX_IMAGES) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"no folder of images at {folder}")
    files = sorted(f for f in folder.glob("[!.]*") if f.suffix.lower() in ENDINGS and f.is_file())
    if len(files) > limit:
        raise InputError(f"{folder} holds {len(files)} images; the limit is {limit}")
    return files


def open_image(file: Source, enough: int | None = None) -> Image.Image:
    """Upright, as RGBA. A JPEG may come smaller, but with `enough` pixels a side."""
    try:
        if isinstance(file, Image.Image):
            image = ImageOps.exif_transpose(file)  # a copy
        else:
            with Image.open(file) as stored:
                stored.draft(None, (enough, enough) if enough else None)
                image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I"):  # Pillow's conversion clips 16-bit grey to white
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return image.convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {describe(file)}: {first_line(error)}") from error


def on_white(image: Image.Image, background: str = "white") -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image).convert("RGB")
