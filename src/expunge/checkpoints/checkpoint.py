"""What a model on disk offers, whatever its layout."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..records.ledger import METADATA_KEY, Takedown, read_ledger
from ..settings.schema import MEDIA, Family, Medium
from .edit import PREFIXES, Edit, Weights, edit_name
from .tensor_files import read_metadata

# By part. The pipeline's own is called "pipeline".
Configs = Mapping[str, dict[str, Any]]
NETWORKS: dict[Family, tuple[str, ...]] = {
    "sd1": ("unet", "vae", "text_encoder"),
    "sd2": ("unet", "vae", "text_encoder"),
    "sdxl": ("unet", "vae", "text_encoder", "text_encoder_2"),
    "zero123": ("unet", "vae", "image_encoder", "projection"),
}
TAKES: dict[Medium, str] = {
    "text": "a text-to-image model, which is given text and not an image",
    "views": "a Zero123 model, which is given an image and not text",
}


@dataclass(frozen=True, kw_only=True)
class Checkpoint(ABC):
    name: str
    path: Path
    files: tuple[str, ...]
    family: Family
    # Where a tokenizer, expunge.toml, concepts.json and a judge lie. For a single file, it need not exist.
    home: Path
    configs: Configs
    prediction_type: str  # empty where the files do not show it
    prediction_source: str

    @abstractmethod
    def tensors(self, part: str) -> Weights:
        """One network's weights as they are stored, under its own names. They are read only when used."""

    @abstractmethod
    def other_copies(self) -> list[str]:
        """Further copies of the weights, which are not read."""

    @abstractmethod
    def left_out(self) -> list[str]:
        """All that a saved model goes without."""

    @abstractmethod
    def saved_in(self, folder: Path) -> Path: ...

    @abstractmethod
    def save(self, edit: Edit, destination: Path, ledger_text: str = "", notes: Mapping[str, str] = {}) -> None:
        """Write a copy with the edit patched in. `notes` are text files for its home, unless that has them."""

    def ledger_text(self) -> str | bytes:
        return read_metadata(self.path).get(METADATA_KEY, "")

    def ledger(self) -> list[Takedown]:
        """As the model itself tells it, which by default is without names."""
        text = self.ledger_text()
        return read_ledger(text, self.name) if text else []

    @property
    def home_sha256(self) -> str:
        """Of the configuration, list of concepts and judge, where the model's own hash does not cover them."""
        return ""

    def config(self, part: str) -> dict[str, Any]:
        return self.configs[part]

    def all_tensors(self) -> Weights:
        """Every network's, named as in an edit."""
        parts = NETWORKS[self.family]
        return {edit_name(PREFIXES[p], name): tensor for p in parts for name, tensor in self.tensors(p).items()}

    @property
    def medium(self) -> Medium:
        return MEDIA[self.family]

    @property
    def image_size(self) -> int:
        halvings = len(self.config("vae")["block_out_channels"]) - 1
        return int(self.config("unet")["sample_size"] * 2**halvings)

    def require(self, medium: Medium) -> None:
        if self.medium != medium:
            raise InputError(f"{self.name} is {TAKES[self.medium]}")

    def locate(self, file: str) -> Path:
        return self.path if self.path.is_file() else self.path / file

    @property
    def size(self) -> int:
        return sum(self.locate(file).stat().st_size for file in self.files)

    @cached_property
    def file_hashes(self) -> dict[str, str]:
        hashes = {}
        for file in self.files:
            with self.locate(file).open("rb") as stream:
                hashes[file] = hashlib.file_digest(stream, "sha256").hexdigest()
        return hashes

    @property
    def sha256(self) -> str:
        """A single file's own. A folder's is that of `sha256sum`'s listing of its files, in order of name."""
        if self.path.is_file():
            return self.file_hashes[self.files[0]]
        listing = "".join(f"{digest}  {file}\n" for file, digest in self.file_hashes.items())
        return hashlib.sha256(listing.encode()).hexdigest()
