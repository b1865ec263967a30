"""Textual-inversion files, as diffusers and AUTOMATIC1111 write them. No code in them ever runs."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import ParameterDict

from ..errors import InputError, first_line

MAX_FILES = 50
MAX_MEGABYTES = 16
ENDINGS = (".safetensors", ".pt", ".bin")
SDXL = ("clip_l", "clip_g")


def check_files(files: Sequence[Path | Tensor]) -> None:
    if len(files) > MAX_FILES:
        raise InputError(f"{len(files)} embeddings are too many; the limit is {MAX_FILES}")
    for file in (each for each in files if isinstance(each, Path)):
        if not file.is_file():
            raise InputError(f"no embedding file at {file}")
        if file.suffix.lower() not in ENDINGS:
            raise InputError(f"{file} is not an embedding file; they end in {', '.join(ENDINGS)}")
        if file.stat().st_size > MAX_MEGABYTES * 1e6:
            raise InputError(f"{file} is over {MAX_MEGABYTES} MB, which is too large for an embedding")


def read_embeddings(files: Sequence[Path | Tensor], width: int, most_vectors: int) -> dict[str, Tensor]:
    """Each file's token as (vectors, width), under a name of its own."""
    check_files(files)
    tokens = {}
    names = [each.name if isinstance(each, Path) else "tensor" for each in files]
    for number, (given, name) in enumerate(zip(files, names, strict=True), start=1):
        file = given if isinstance(given, Path) else f"embedding {number}"
        token = torch.atleast_2d(_token(given) if isinstance(given, Path) else given).detach().float()
        if token.shape[1:] != (width,):
            raise InputError(f"{file} is for another model: it has shape {list(token.shape)}, not width {width}")
        if not 1 <= len(token) <= most_vectors:
            raise InputError(f"{file} has {len(token)} vectors; this model's limit is {most_vectors}")
        if not token.isfinite().all():
            raise InputError(f"{file} holds values that are not finite")
        # diffusers gives every file the same name.
        tokens[f"{name} ({number})" if names.count(name) > 1 else name] = token
    return tokens


def _token(file: Path) -> Tensor:
    stored = _load(file)
    if isinstance(stored, dict) and "string_to_param" in stored:  # AUTOMATIC1111
        stored = stored["string_to_param"]
    if isinstance(stored, ParameterDict):  # the original textual-inversion code; old ones have no `values()`
        stored = vars(stored).get("_parameters")
    if isinstance(stored, dict) and all(isinstance(stored.get(name), Tensor) for name in SDXL):
        halves = [torch.atleast_2d(stored[name]) for name in SDXL]
        if halves[0].shape[:-1] == halves[1].shape[:-1]:
            return torch.cat(halves, dim=-1)
    values = list(stored.values()) if isinstance(stored, dict) else [stored]
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len(tensors) != 1:
        raise InputError(f"{file} holds {len(tensors)} tensors, where an embedding has one")
    return tensors[0]


def _load(file: Path) -> Any:
    try:
        if file.suffix.lower() == ".safetensors":
            return load_file(file)
        with torch.serialization.safe_globals([ParameterDict]):
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{file} is damaged, or holds objects that are unsafe to load; use safetensors") from error
    except (OSError, RuntimeError, ValueError, EOFError, LookupError, SafetensorError) as error:
        raise InputError(f"cannot read the embedding {file}: {first_line(error)}") from error
