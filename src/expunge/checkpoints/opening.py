"""From what the user typed to a checkpoint."""

import re
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..files import BUNDLED
from .architecture import INDEX, PREDICTION_TYPES, read_architecture
from .checkpoint import Checkpoint
from .folder import Folder
from .hub import download
from .patch import Patch
from .recognising import family_of, marked_prediction, standard_configs
from .single_file import HOME, SingleFile
from .tensor_files import ENDINGS, read_metadata, read_tensors

BUNDLED_MODELS = ("demo", "demo-3d")
CHOICES = "give 'demo', 'demo-3d', a checkpoint file, a diffusers folder or a hub id"


def open_checkpoint(
    model: str | Path,
    config: str | Path | None = None,
    prediction_type: str | None = None,
    original: Checkpoint | None = None,
    every_copy: bool = False,
) -> Checkpoint:
    """A Path never means a bundled model or a hub id. Given its `original`, `model` may be less than a whole one.

    With `every_copy`, a hub model comes with all its files of weights, and not only those that are read.
    """
    if prediction_type not in (None, *PREDICTION_TYPES):
        raise InputError(f"the prediction type must be {' or '.join(PREDICTION_TYPES)}, not {prediction_type!r}")
    name, path = str(model), _find(model, every_copy=every_copy)
    if original and path.is_dir() and not (path / INDEX).exists():
        path = _only_weights(name, path)
    if path.is_file():
        checkpoint = _open_file(name, path, config, original)
    elif config is not None and original is None:
        raise InputError(f"--config describes a single file, and {name} is a folder")
    else:
        checkpoint = Folder.open(name, path)
    if prediction_type:
        return replace(checkpoint, prediction_type=prediction_type, prediction_source="--prediction-type")
    return checkpoint


def _find(model: str | Path, weights: bool = True, every_copy: bool = False) -> Path:
    if not (name := str(model)).strip():
        raise InputError(f"the model is empty: {CHOICES}")
    path = BUNDLED / name if model in BUNDLED_MODELS else Path(model).expanduser()
    if path.exists():
        # A file's own name is kept, since the hub's cache links it to one with no ending.
        return path.parent.resolve() / path.name if path.is_file() else path.resolve()
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not name.lower().endswith(ENDINGS)
    if isinstance(model, Path) or not on_hub or path.parent.is_dir():
        raise InputError(f"no model at {name}: {CHOICES}")
    return download(name, weights, every_copy).resolve()


def _only_weights(name: str, folder: Path) -> Path:
    files = sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in ENDINGS)
    if len(files) != 1:
        raise InputError(f"{name} has no {INDEX}, and {len(files)} files of weights; name the one to audit")
    return files[0]


def _open_file(name: str, file: Path, config: str | Path | None, original: Checkpoint | None) -> Checkpoint:
    if file.suffix.lower() not in ENDINGS:
        raise InputError(f"{name} is not a checkpoint: those end in {', '.join(ENDINGS)}")
    stored = read_tensors(file)
    if (family := family_of(name, stored)) is None:
        if original is None:
            raise InputError(
                f"{name} is not a whole model, with a UNet, a VAE and an encoder. "
                "A LoRA or some weights can be audited on top of --original"
            )
        return Patch.open(name, file, original)
    home = file.with_suffix(HOME) if config is None else _find(config, weights=False)
    if config is None and not home.exists():
        # On the hub, single files lie in their model's diffusers folder.
        home = file.parent if (file.parent / INDEX).exists() else original.home if original else home
    described, configs = family, standard_configs(family)
    if config is not None or (home / INDEX).exists():
        described, configs = read_architecture(str(config or home), home)
    if described != family:
        raise InputError(f"{name} is {family}, but the configuration in {home} is for {described}")
    predicted, source = marked_prediction(file, stored, read_metadata(file))
    return SingleFile(
        name=name,
        path=file,
        files=(file.name,),
        family=family,
        home=home,
        configs=configs,
        prediction_type=predicted,
        prediction_source=source,
        zero_terminal_snr="ztsnr" in stored,
    )
