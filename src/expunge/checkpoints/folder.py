"""A diffusers folder."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError, RunError, first_line
from ..files import atomically
from ..records import ledger
from .architecture import SCHEDULER, read_architecture
from .checkpoint import NETWORKS, Checkpoint
from .edit import PREFIXES, Edit, LowRank, Weights, edit_name, part_of, stored_as, widened
from .tensor_files import (
    ANY_WEIGHTS,
    is_safetensors,
    private_metadata,
    public_metadata,
    read_tensors,
    write_safetensors,
)

PROJECTIONS = ("cc_projection", "clip_camera_projection")  # Zero123's two layouts
SIDE_PARTS = ("tokenizer", "tokenizer_2", "scheduler", "feature_extractor", "safety_checker", "judge")
PARTS = ("unet", "vae", "text_encoder", "text_encoder_2", "image_encoder", *PROJECTIONS, *SIDE_PARTS)
# These, with the weights, make up a model's hash. Other tools need a projection's code, which is copied and never run.
SIDE_FILES = ("*.json", "*.txt", "*.md", "*.toml", "LICEN[CS]E*", "NOTICE", "*_projection/*.py")
# Only these of them are shipped. Any other, such as an earlier report or the request, may show or name the concept.
TOKENIZER_FILES = "tokenizer.json tokenizer_config.json vocab.json merges.txt special_tokens_map.json added_tokens.json"
SHIPPED = (
    *("model_index.json", "expunge.toml", "concepts.json", "readme.md", "readme.txt", "model_card.md"),
    *("licen[cs]e*", "*/licen[cs]e*", "notice", "notice.*", "*_projection/*.py"),
    *("*/config.json", "*/preprocessor_config.json", SCHEDULER),
    *(f"tokenizer*/{name}" for name in TOKENIZER_FILES.split()),
)
TRANSFORMERS_PARTS = ("text_encoder", "text_encoder_2", "image_encoder", "safety_checker", "judge")
SHARD_INDEX = "*.index.*"
STEMS = ("diffusion_pytorch_model", "pytorch_model", "model")
WEIGHT_FORMS = ((None, "safetensors"), ("fp16", "safetensors"), (None, "bin"), ("fp16", "bin"))


@dataclass(frozen=True)
class WeightFiles:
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
            files=tuple(hashed_files(path)),
            family=family,
            configs=configs,
            prediction_type=configs["scheduler"]["prediction_type"],
            prediction_source="its scheduler",
        )
        for part in NETWORKS[family]:
            folder.weights(part)
        return folder

    def weights(self, part: str) -> WeightFiles:
        if part == "projection":
            part = next((each for each in PROJECTIONS if (self.path / each).is_dir()), PROJECTIONS[0])
        if (weights := choose_weights(self.path, self.files, part)) is None:
            raise InputError(f"{self.name} has no weights in {part}/")
        return weights

    def tensors(self, part: str) -> Weights:
        stored = {n: t for file in self.weights(part).shards for n, t in read_tensors(self.path / file).items()}
        return {name.rpartition(".")[2]: each for name, each in stored.items()} if part == "projection" else stored

    def ledger_text(self) -> str | bytes:
        file = self.path / ledger.FILE
        return file.read_bytes() if file.exists() else ""

    def other_copies(self) -> list[str]:
        shipped = set(shippable(self.path))
        files = (file.relative_to(self.path).as_posix() for file in _visible_files(self.path))
        return sorted(file for file in files if file not in shipped and file.lower().endswith(ANY_WEIGHTS))

    def left_out(self) -> list[str]:
        shipped = shippable(self.path)
        folders = [f"{each.name}/" for each in self.path.glob("[!.]*") if each.is_dir() and each.name not in PARTS]
        files = [file for file in listing(self.path) if file not in shipped and file != ledger.FILE]
        keys = {key for file in shipped for key in private_metadata(self.path / file)}
        return sorted([*files, *folders]) + [f"the metadata {key}" for key in sorted(keys)]

    def saved_in(self, folder: Path) -> Path:
        return folder / "model"

    def save(self, edit: Edit, destination: Path, ledger_text: str = "", notes: Mapping[str, str] = {}) -> None:
        pending, shipped = dict(edit), shippable(self.path)
        edited = {file: PREFIXES[part] for part in set(map(part_of, edit)) for file in self.weights(part).shards}
        texts = {name: text for name, text in notes.items() if name not in shipped}
        if ledger_text:
            texts[ledger.FILE] = ledger_text
        if self.prediction_type != (scheduler := self.config("scheduler"))["prediction_type"]:
            texts[SCHEDULER] = json.dumps(scheduler | {"prediction_type": self.prediction_type}, indent=2) + "\n"
        with atomically(destination, durable=True) as folder:
            for file in shipped:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                if file in edited:
                    _patch(self.path / file, folder / file, edited[file], pending)
                elif private_metadata(self.path / file):
                    _patch(self.path / file, folder / file, "", {})
                else:
                    shutil.copyfile(self.path / file, folder / file)
            for name, text in texts.items():
                (folder / name).write_text(text, encoding="utf-8")
            if pending:
                raise RunError(f"{self.name} has no tensor called {next(iter(pending))}")


def listing(path: Path) -> list[str]:
    found = [*path.iterdir(), *(file for part in PARTS for file in (path / part).glob("*"))]
    return sorted(f.relative_to(path).as_posix() for f in found if f.is_file() and not f.name.startswith("."))


def hashed_files(path: Path, parts: Sequence[str] = PARTS) -> list[str]:
    """What a model's hash covers: its text files and the first form of each part's weights. Ledgers rely on this."""
    files = listing(path)
    kept = set(_matching(files, SIDE_FILES)) - set(_matching(files, [SHARD_INDEX]))
    for part in parts:
        forms = (_matching(files, weight_patterns(part, *form)) for form in WEIGHT_FORMS)
        kept.update(next(filter(None, forms), ()))
    return sorted(kept)


def shippable(path: Path, parts: Sequence[str] = PARTS) -> list[str]:
    """What the model needs, with its licence and card: no EMA copy, variant, second format or stray file."""
    files = listing(path)
    kept = {file for file in files if _matching([file.lower()], SHIPPED)}
    for part in parts:
        if weights := choose_weights(path, files, part):
            kept.update(weights.files)
    return sorted(kept)


def choose_weights(path: Path, files: Sequence[str], part: str) -> WeightFiles | None:
    """Those that the part's library loads. Where both lie there, diffusers takes shards and transformers one file."""
    by_transformers = part in TRANSFORMERS_PARTS
    for (variant, ending), stem in product(WEIGHT_FORMS, STEMS[::-1] if by_transformers else STEMS):
        whole, _, index = (f"{part}/{stem}{tail}" for tail in _tails(variant, ending))
        if index in files and not (by_transformers and whole in files):
            return WeightFiles((*_shards(path / index, part), index), variant, ending == "safetensors")
        if whole in files:
            return WeightFiles((whole,), variant, ending == "safetensors")
    return None


def _shards(index: Path, part: str) -> list[str]:
    try:
        return sorted({f"{part}/{Path(name).name}" for name in json.loads(index.read_bytes())["weight_map"].values()})
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read {index}: {first_line(error)}") from error


def weight_patterns(part: str, variant: str | None, ending: str) -> list[str]:
    return [f"{part}/{stem}{tail}" for stem in STEMS for tail in _tails(variant, ending)]


def _tails(variant: str | None, ending: str) -> tuple[str, str, str]:
    """Of a whole file, of a shard and of the shards' index."""
    tag = f".{variant}" if variant else ""
    return f"{tag}.{ending}", f"{tag}-?????-of-?????.{ending}", f".{ending}.index{tag}.json"


def _visible_files(path: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(path, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def _matching(files: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
    return tuple(file for file in files if any(fnmatchcase(file, pattern) for pattern in patterns))


def _patch(old: Path, new: Path, prefix: str, pending: dict[str, Tensor | LowRank]) -> None:
    tensors = widened(read_tensors(old))
    for name, tensor in tensors.items():
        if edit_name(prefix, name) in pending:
            tensors[name] = stored_as(tensor, pending.pop(edit_name(prefix, name)), name)
        elif not is_safetensors(old):  # a view would be saved with all its storage, old values included
            tensors[name] = tensor.clone()
    if is_safetensors(old):
        write_safetensors(new, tensors, public_metadata(old))
    else:
        with new.open("wb") as stream:
            torch.save(tensors, stream)
