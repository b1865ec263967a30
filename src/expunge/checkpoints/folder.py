"""A diffusers folder: where it is, what it holds and whether expunge supports it."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import InputError, first_line
from ..files import BUNDLED
from ..settings.schema import Family

BUNDLED_MODELS = ("demo", "demo-3d")
PIPELINES: dict[str, Family] = {
    "StableDiffusionPipeline": "sd1",
    "StableDiffusionImg2ImgPipeline": "sd1",
    "Zero1to3StableDiffusionPipeline": "zero123",
    "Zero123Pipeline": "zero123",
}
ENCODERS: dict[Family, str] = {"sd1": "text_encoder", "zero123": "image_encoder"}
TAKES: dict[Family, str] = {
    "sd1": "a text-to-image model, which is given text and not a picture",
    "zero123": "a Zero123 model, which is given a picture and not text",
}
PROJECTIONS = ("cc_projection", "clip_camera_projection")  # Zero123's two layouts
PARTS: tuple[str, ...] = ("unet", "vae", *ENCODERS.values(), *PROJECTIONS)
PARTS += ("tokenizer", "scheduler", "feature_extractor", "safety_checker", "judge")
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


@dataclass(frozen=True)
class Checkpoint:
    name: str
    path: Path
    files: tuple[str, ...]
    prediction_type: str
    family: Family

    def weights(self, part: str) -> Weights:
        weights = _choose_weights(self.files, part)
        if weights is None:
            raise InputError(f"{self.name} has no weights in {part}/")
        return weights

    @property
    def projection(self) -> Weights:
        """Zero123's layer that joins picture and pose."""
        return self.weights(next((part for part in PROJECTIONS if (self.path / part).is_dir()), PROJECTIONS[0]))

    @property
    def picture_size(self) -> int:
        halvings = len(self.config("vae/config.json")["block_out_channels"]) - 1
        return int(self.config("unet/config.json")["sample_size"] * 2**halvings)

    def require(self, family: Family) -> None:
        if self.family != family:
            raise InputError(f"{self.name} is {TAKES[self.family]}")

    def config(self, file: str) -> dict[str, Any]:
        return _read_json(self.path / file)

    @cached_property
    def file_hashes(self) -> dict[str, str]:
        hashes = {}
        for file in self.files:
            with (self.path / file).open("rb") as stream:
                hashes[file] = hashlib.file_digest(stream, "sha256").hexdigest()
        return hashes

    @property
    def sha256(self) -> str:
        """The hash of `sha256sum`'s listing of the files, in order of name."""
        listing = "".join(f"{digest}  {file}\n" for file, digest in self.file_hashes.items())
        return hashlib.sha256(listing.encode()).hexdigest()


def open_checkpoint(model: str | Path) -> Checkpoint:
    """Find a bundled model, a folder or a hub id. A Path always means a folder."""
    name = str(model)
    if not name.strip():
        raise InputError("the model is empty: give 'demo', 'demo-3d', a diffusers folder or a hub id")
    path = BUNDLED / name if model in BUNDLED_MODELS else Path(model).expanduser()
    if path.is_file():
        raise InputError(f"{name} is a single file; only diffusers folders are supported")
    if not path.is_dir():
        if isinstance(model, Path) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or path.parent.is_dir():
            raise InputError(f"no model at {name}: give 'demo', 'demo-3d', a diffusers folder or a hub id")
        path = _download(name)
    prediction_type, family = _check_supported(name, path)
    checkpoint = Checkpoint(name, path.resolve(), tuple(_needed(_listing(path))), prediction_type, family)
    for part in ("unet", "vae", ENCODERS[family]):
        checkpoint.weights(part)
    return checkpoint


def _download(name: str) -> Path:
    """Fetch the configuration first, so that an unsupported model costs no large download."""
    from huggingface_hub import errors, snapshot_download

    try:
        path = Path(snapshot_download(name, allow_patterns=list(SIDE_FILES), ignore_patterns=SHARD_INDEX))
        _check_supported(name, path)
        for part in (part for part in PARTS if (path / part / "config.json").exists()):
            for form in WEIGHT_FORMS:
                if _choose_weights(_listing(path), part):
                    break
                snapshot_download(name, revision=path.name, allow_patterns=_weight_patterns(part, *form))
    except errors.GatedRepoError as error:
        raise InputError(f"{name} is gated: accept its terms on the hub, then run 'hf auth login'") from error
    except errors.RepositoryNotFoundError as error:
        raise InputError(f"no folder or hub model is called {name} (if private, run 'hf auth login')") from error
    except (OSError, errors.HFValidationError) as error:
        raise InputError(f"{name} is not a folder, and the hub did not supply it: {first_line(error)}") from error
    return path


def _listing(path: Path) -> list[str]:
    found = [*path.iterdir(), *(file for part in PARTS for file in (path / part).glob("*"))]
    return sorted(f.relative_to(path).as_posix() for f in found if f.is_file() and not f.name.startswith("."))


def _needed(files: list[str]) -> list[str]:
    """Configuration and one form of each part's weights: no EMA copy, variant or second format."""
    needed = set(_matching(files, SIDE_FILES)) - set(_matching(files, [SHARD_INDEX]))
    for part in PARTS:
        if weights := _choose_weights(files, part):
            needed.update(weights.files)
    return sorted(needed)


def _choose_weights(files: Sequence[str], part: str) -> Weights | None:
    for variant, ending in WEIGHT_FORMS:
        if chosen := _matching(files, _weight_patterns(part, variant, ending)):
            return Weights(chosen, variant, ending == "safetensors")
    return None


def _weight_patterns(part: str, variant: str | None, ending: str) -> list[str]:
    tag = f".{variant}" if variant else ""
    tails = f"{tag}.{ending}", f"{tag}-?????-of-?????.{ending}", f".{ending}.index{tag}.json"
    return [f"{part}/{stem}{tail}" for stem in ("diffusion_pytorch_model", "pytorch_model", "model") for tail in tails]


def _matching(files: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
    return tuple(file for file in files if any(fnmatchcase(file, pattern) for pattern in patterns))


def _check_supported(name: str, path: Path) -> tuple[str, Family]:
    """What the UNet predicts, and the model's family."""

    def refuse(what: str) -> InputError:
        return InputError(f"{name} is {what}; only Stable Diffusion 1.x text-to-image models and Zero123 are supported")

    if not (path / "model_index.json").is_file():
        raise InputError(f"{name} is not a diffusers model: it has no model_index.json")
    pipeline = _read_json(path / "model_index.json").get("_class_name")
    if (family := PIPELINES.get(str(pipeline))) is None:
        raise refuse(f"a {pipeline}")
    unet = _read_json(path / "unet/config.json")
    if unet.get("cross_attention_dim") == 1024:
        raise refuse("a Stable Diffusion 2.x model")
    if unet.get("in_channels", 4) != unet.get("out_channels", 4) * (2 if family == "zero123" else 1):
        raise refuse("an inpainting model, or one with other inputs")
    if unet.get("time_cond_proj_dim") or unet.get("addition_embed_type") or unet.get("class_embed_type"):
        raise refuse("a model with conditions other than text")
    prediction_type: str = _read_json(path / "scheduler/scheduler_config.json").get("prediction_type", "epsilon")
    if prediction_type not in ("epsilon", "v_prediction"):
        raise refuse(f"a model that predicts '{prediction_type}'")
    return prediction_type, family


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error
