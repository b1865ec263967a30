"""Another tool's result: some weights, or a LoRA, on top of the original."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from . import lora
from .checkpoint import Checkpoint
from .edit import PREFIXES, Edit, Weights, composed, edit_name, part_of
from .original_names import UNET, unet_name
from .tensor_files import read_tensors

# What training wrappers put before a name, and what is stored beside weights without being one.
WRAPPERS = re.compile(r"^(module\.|_orig_mod\.|base_model\.model\.)+")
BUFFERS = re.compile(r"position_ids$|^(betas|alphas_|sqrt_|log_one_|posterior_|logvar)")
TOKEN_TABLE = "token_embedding.weight"


@dataclass(frozen=True, kw_only=True)
class Patch(Checkpoint):
    base: Checkpoint

    @classmethod
    def open(cls, name: str, file: Path, base: Checkpoint) -> "Patch":
        shared = {field.name: getattr(base, field.name) for field in fields(Checkpoint)}
        shared.update(name=name, path=file, files=(file.name,))
        patch = cls(**shared, base=base)
        if not patch.edit:
            raise InputError(f"{name} holds no weights")
        return patch

    def config(self, part: str) -> dict[str, Any]:
        return self.base.config(part)

    def tensors(self, part: str) -> Weights:
        stored = self.base.tensors(part)
        return {name: self.edit.get(edit_name(PREFIXES[part], name), tensor) for name, tensor in stored.items()}

    def other_copies(self) -> list[str]:
        return []

    def left_out(self) -> list[str]:
        return []

    def saved_in(self, folder: Path) -> Path:
        return self.base.saved_in(folder)

    def save(self, edit: Edit, destination: Path, ledger_text: str = "", notes: Mapping[str, str] = {}) -> None:
        self.base.save(composed(self.edit, edit), destination, ledger_text, notes)

    @cached_property
    def edit(self) -> Weights:
        old = self.base.all_tensors()
        spellings = {_flat(spelt): name for name in old for spelt in _spellings(self.base, name)}
        stored = {WRAPPERS.sub("", key): each for key, each in read_tensors(self.path).items()}
        stored = {key: each for key, each in stored.items() if not BUFFERS.search(key)}
        adapters, whole = lora.split(self.name, stored)
        if unmatched := [key for key in (*whole, *adapters) if _flat(key) not in spellings]:
            raise InputError(
                f"{len(unmatched)} of the {len(whole) + len(adapters)} tensors of {self.name} match nothing in "
                f"{self.base.name}, such as {unmatched[0]}"
            )
        edit: Weights = {}
        for key, new in whole.items():
            name = spellings[_flat(key)]
            new = new[: len(old[name])] if name.endswith(TOKEN_TABLE) else new  # inverted tokens are added at the end
            if new.shape != old[name].shape:
                raise InputError(f"{key} of {self.name} has shape {list(new.shape)}, not {list(old[name].shape)}")
            if not torch.equal(edit.setdefault(name, new), new):
                raise InputError(f"{self.name} holds two different tensors for {name}")
        alpha = lora.stated_alpha(self.path)
        for key, adapter in adapters.items():
            name = spellings[_flat(key)]
            start = edit.get(name, old[name]).float()
            edit[name] = start + lora.change(adapter, alpha, start.shape, f"{key} of {self.name}")
        return edit


def _spellings(checkpoint: Checkpoint, name: str) -> list[str]:
    part = part_of(name)
    own = name.removeprefix(PREFIXES[part])
    if part == "unet":
        names = own, unet_name(checkpoint, own)
        return [prefix + each for prefix in ("", "unet.", "lora_unet.", "diffusion_model.", UNET) for each in names]
    if part == "text_encoder":
        # AdvUnlearn wraps the encoder, and saves each tensor under the wrapper's name too.
        prefixes = "", "text_encoder.", "lora_te.", "lora_te1.", "cond_stage_model.transformer."
        names = own, f"text_model.{own}"
        return [own.replace("embeddings.", "embedding."), *(prefix + each for prefix in prefixes for each in names)]
    if part == "text_encoder_2":
        return [prefix + each for prefix in (PREFIXES[part], "lora_te2.") for each in (own, f"text_model.{own}")]
    return [name]


def _flat(key: str) -> str:
    """kohya writes a module's path with underscores."""
    return key.replace(".", "_")
