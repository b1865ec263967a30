"""Files of tensors. No code in them ever runs."""

import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..errors import InputError, first_line

ENDINGS = (".safetensors", ".sft", ".ckpt", ".pt", ".pth", ".bin")
ANY_WEIGHTS = (*ENDINGS, ".onnx", ".onnx_data", ".pb", ".msgpack", ".h5", ".gguf")  # that some other loader reads
# What loaders read, and the licence and credit. The rest can hold a thumbnail, trigger phrases or training captions.
PUBLIC_METADATA = re.compile(
    r"format|_quantization_metadata|ss_(v2|base_model_version|clip_skip)"
    r"|(modelspec\.)?(sai_model_spec|architecture|implementation|resolution|prediction_type|timestep_range"
    r"|encoder_layer|title|author|date|licen[cs]e|copyright)"
)
# Training leaves objects from these beside the weights. They are read as `Inert`, and never imported.
BOOKKEEPING = ("pytorch_lightning.", "lightning.", "omegaconf.", "numpy.", "argparse.", "collections.", "typing.")
PLAIN_TYPES = ("builtins.dict", "builtins.list", "builtins.int")


class Inert:
    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


def is_safetensors(file: Path) -> bool:
    return file.suffix.lower() in (".safetensors", ".sft")


def read_tensors(file: Path) -> dict[str, Tensor]:
    """Mapped, so that reading costs nothing until a tensor is used. The keys of nested tables are joined by dots."""
    try:
        return load_file(file) if is_safetensors(file) else _flattened(_unpickled(file), "")
    except pickle.UnpicklingError as error:
        raise InputError(f"cannot load {file}: it is damaged, or holds code; convert it to safetensors") from error
    except (OSError, RuntimeError, ValueError, EOFError, LookupError, SafetensorError) as error:
        raise InputError(f"cannot load {file}, which may be incomplete: {first_line(error)}") from error


def read_metadata(file: Path) -> dict[str, str]:
    if not is_safetensors(file):
        return {}
    try:
        with safe_open(file, "pt") as stored:
            return stored.metadata() or {}
    except SafetensorError as error:
        raise InputError(f"cannot load {file}, which may be incomplete: {first_line(error)}") from error


def public_metadata(file: Path) -> dict[str, str]:
    return {key: value for key, value in read_metadata(file).items() if PUBLIC_METADATA.fullmatch(key)}


def private_metadata(file: Path) -> list[str]:
    """The keys that a saved model goes without."""
    return sorted(read_metadata(file).keys() - public_metadata(file).keys())


def write_safetensors(file: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    file.touch()
    mode = file.stat().st_mode  # safetensors writes owner-only files
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, file, metadata or None)
    file.chmod(mode)


def _unpickled(file: Path) -> Any:
    zipped = zipfile.is_zipfile(file)  # files from before torch 1.6 are not, and cannot be mapped
    named = torch.serialization.get_unsafe_globals_in_checkpoint(file) if zipped else []
    inert = [(Inert, name) for name in named if name.startswith(BOOKKEEPING) or name in PLAIN_TYPES]
    with torch.serialization.safe_globals([*inert]):
        stored = torch.load(file, map_location="cpu", weights_only=True, mmap=zipped)
    # What lies beside these is the optimiser's state, or a copy of the weights.
    for wrapper in ("state_dict", "model_state_dict"):
        if isinstance(stored, dict) and wrapper in stored:
            stored = stored[wrapper]
    return stored


def _flattened(stored: Any, prefix: str) -> dict[str, Tensor]:
    if isinstance(stored, Tensor):
        return {prefix.rstrip("."): stored.detach()}
    tables = stored.items() if isinstance(stored, dict) else ()
    return {name: tensor for key, value in tables for name, tensor in _flattened(value, f"{prefix}{key}.").items()}
