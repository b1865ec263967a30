"""An eraser's result, and saving it as a complete model."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..errors import RunError
from ..files import atomically
from .folder import Checkpoint

# New values of UNet parameters, by their diffusers names. Those of the text encoder begin with TEXT.
Edit = dict[str, Tensor]
TEXT = "text_encoder."


def save_edited(source: Checkpoint, edit: Edit, destination: Path, notes: Mapping[str, str] | None = None) -> None:
    """Copy `source` with the edit patched in. Layout, precision and all other tensors stay as they are.

    `notes` are text files to add, by name, where the source has none.
    """
    pending = dict(edit)
    prefixes = dict.fromkeys(source.weights("unet").files, "")
    if any(name.startswith(TEXT) for name in edit):
        prefixes |= dict.fromkeys(source.weights("text_encoder").files, TEXT)
    with atomically(destination) as folder:
        for file in source.files:
            old, new = source.path / file, folder / file
            new.parent.mkdir(parents=True, exist_ok=True)
            if file not in prefixes or old.suffix == ".json":
                shutil.copyfile(old, new)
            elif old.suffix == ".safetensors":
                with safe_open(old, "pt") as stored:
                    save_file(_patch(load_file(old), prefixes[file], pending), new, stored.metadata())
                shutil.copymode(folder / "model_index.json", new)  # safetensors writes owner-only files
            else:
                torch.save(_patch(torch.load(old, map_location="cpu", weights_only=True), prefixes[file], pending), new)
        for name, text in (notes or {}).items():
            if name not in source.files:
                (folder / name).write_text(text, encoding="utf-8")
        if pending:
            raise RunError(f"{source.name} has no tensor called {next(iter(pending))}")


def edit_name(prefix: str, name: str) -> str:
    """Files and versions of transformers differ on whether a text encoder's names start with `text_model`."""
    return prefix + name.removeprefix("text_model.")


def _patch(tensors: dict[str, Tensor], prefix: str, pending: Edit) -> dict[str, Tensor]:
    for name in [name for name in tensors if edit_name(prefix, name) in pending]:
        tensors[name] = pending.pop(edit_name(prefix, name)).detach().to("cpu", tensors[name].dtype).contiguous()
        if not tensors[name].isfinite().all():
            raise RunError(f"the edit made {name} non-finite, so no model was saved; lower the learning rate")
    return tensors
