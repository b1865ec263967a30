"""A diffusers folder."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import torch

from ..errors import InputError, RunError
from ..files import atomically
from . import ledger
from .architecture import SCHEDULER, read_architecture
from .checkpoint import NETWORKS, Checkpoint
from .edit import PREFIXES, Edit, edit_name, part_of, stored_as
from .ledger import Takedown
from .tensor_files import ENDINGS, is_safetensors, read_metadata, read_tensors, write_safetensors

PROJECTIONS = ("cc_projection", "clip_camera_projection")  # Zero123's two layouts
SIDE_PARTS = ("tokenizer", "tokenizer_2", "scheduler", "feature_extractor", "safety_checker", "judge")
PARTS = ("unet", "vae", "text_encoder", "text_encoder_2", "image_encoder", *PROJECTIONS, *SIDE_PARTS)
# Only these travel beside the weights. Anything else might be a second copy of the old weights.
# Other tools need a projection's code to load it. It is copied, and never run.
SIDE_FILES = ("*.json", "*.txt", "*.md", "*.toml", "LICEN[CS]E*", "NOTICE", "*_projection/*.py")
SHARD_INDEX = "*.index.*"
WEIGHT_FORMS = ((None, "safetensors"), ("fp16", "safetensors"), (None, "bin"), ("fp16", "bin"))


@dataclass(frozen=True)
class Weights:
    """The one form of a part's weights that is read. `files` includes the index of any shards."""

    files: tuple[str, ...]
    variant: str | None
    safetensors: bool

    @property
    def shards(self) -> list[str]:
        return [file for file in self.files if not file.endswith(".json")]


@dataclass(frozen=True, kw_only=True)
class Folder(Checkpoint):
    @classmethod
    def open(cls, name: str, path: Path) -> "Folder":
        family, configs = read_architecture(name, path)
        folder = cls(
            name=name,
            path=path,
            home=path,
            files=tuple(needed(path)),
            family=family,
            configs=configs,
            prediction_type=configs["scheduler"]["prediction_type"],
            prediction_source="its scheduler",
        )
        for part in NETWORKS[family]:
            folder.weights(part)
        return folder

    def weights(self, part: str) -> Weights:
        if part == "projection":
            part = next((each for each in PROJECTIONS if (self.path / each).is_dir()), PROJECTIONS[0])
        if (weights := choose_weights(self.files, part)) is None:
            raise InputError(f"{self.name} has no weights in {part}/")
        return weights

    def tensors(self, part: str) -> Edit:
        stored = {n: t for file in self.weights(part).shards for n, t in read_tensors(self.path / file).items()}
        return {name.rpartition(".")[2]: each for name, each in stored.items()} if part == "projection" else stored

    def ledger(self) -> list[Takedown]:
        file = self.path / ledger.FILE
        return ledger.read_ledger(file.read_bytes(), self.name) if file.exists() else []

    def left_out(self) -> list[str]:
        return [file for file in listing(self.path) if file not in self.files and file.lower().endswith(ENDINGS)]

    def saved_in(self, folder: Path) -> Path:
        return folder / "model"

    def save(self, edit: Edit, destination: Path, takedowns: list[Takedown], notes: Mapping[str, str]) -> None:
        pending = dict(edit)
        edited = {file: PREFIXES[part] for part in set(map(part_of, edit)) for file in self.weights(part).shards}
        texts = {name: text for name, text in notes.items() if name not in self.files}
        if takedowns:
            texts[ledger.FILE] = ledger.write_ledger(takedowns)
        if self.prediction_type != (scheduler := self.config("scheduler"))["prediction_type"]:
            texts[SCHEDULER] = json.dumps(scheduler | {"prediction_type": self.prediction_type}, indent=2) + "\n"
        with atomically(destination, durable=True) as folder:
            for file in self.files:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                if file in edited:
                    _patch(self.path / file, folder / file, edited[file], pending)
                else:
                    shutil.copyfile(self.path / file, folder / file)
            for name, text in texts.items():
                (folder / name).write_text(text, encoding="utf-8")
            if pending:
                raise RunError(f"{self.name} has no tensor called {next(iter(pending))}")


def listing(path: Path) -> list[str]:
    found = [*path.iterdir(), *(file for part in PARTS for file in (path / part).glob("*"))]
    return sorted(f.relative_to(path).as_posix() for f in found if f.is_file() and not f.name.startswith("."))


def needed(path: Path, parts: Sequence[str] = PARTS) -> list[str]:
    """Configuration and one form of each part's weights: no EMA copy, variant or second format."""
    files = listing(path)
    kept = set(_matching(files, SIDE_FILES)) - set(_matching(files, [SHARD_INDEX]))
    for part in parts:
        if weights := choose_weights(files, part):
            kept.update(weights.files)
    return sorted(kept)


def choose_weights(files: Sequence[str], part: str) -> Weights | None:
    for variant, ending in WEIGHT_FORMS:
        if chosen := _matching(files, weight_patterns(part, variant, ending)):
            return Weights(chosen, variant, ending == "safetensors")
    return None


def weight_patterns(part: str, variant: str | None, ending: str) -> list[str]:
    tag = f".{variant}" if variant else ""
    tails = f"{tag}.{ending}", f"{tag}-?????-of-?????.{ending}", f".{ending}.index{tag}.json"
    return [f"{part}/{stem}{tail}" for stem in ("diffusion_pytorch_model", "pytorch_model", "model") for tail in tails]


def _matching(files: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
    return tuple(file for file in files if any(fnmatchcase(file, pattern) for pattern in patterns))


def _patch(old: Path, new: Path, prefix: str, pending: Edit) -> None:
    tensors = read_tensors(old)
    for name, tensor in tensors.items():
        if edit_name(prefix, name) in pending:
            tensors[name] = stored_as(tensor, pending.pop(edit_name(prefix, name)), name)
        elif not is_safetensors(old):  # a view would be saved with all its storage, old values included
            tensors[name] = tensor.clone()
    if is_safetensors(old):
        write_safetensors(new, tensors, read_metadata(old))
    else:
        with new.open("wb") as stream:
            torch.save(tensors, stream)
