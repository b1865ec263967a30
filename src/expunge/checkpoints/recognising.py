"""What a single file's keys and metadata say about it."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from ..errors import InputError
from ..settings.schema import Family
from .architecture import OTHER_CONDITIONS, OTHER_INPUTS, unsupported
from .checkpoint import Configs
from .original_names import ENCODERS, UNET, VAE

PREDICTION_KEY = "modelspec.prediction_type"
PREDICTION_WORDS = {"epsilon": "epsilon", "v_prediction": "v"}
OTHERS = {
    "double_blocks.": "a FLUX model",
    "single_transformer_blocks.": "a FLUX model",
    "joint_blocks.": "a Stable Diffusion 3 model",
    "time_mixer.": "a video model",
    "input_hint_block.": "a ControlNet",
    "clip_txt_mapper.": "a Stable Cascade model",
    "conditioner.embedders.0.model.": "an SDXL refiner or SD-Turbo",
    "edm_mean": "a model with an EDM schedule",
    "edm_vpred.": "a model with an EDM schedule",
}
# In order, since Zero123's encoder lies where 2.x's does.
SIGNS: dict[Family, str] = {
    "zero123": ENCODERS["zero123", "projection"],
    "sdxl": ENCODERS["sdxl", "text_encoder_2"],
    "sd2": ENCODERS["sd2", "text_encoder"],
    "sd1": ENCODERS["sd1", "text_encoder"],
}


def family_of(name: str, stored: Mapping[str, Tensor]) -> Family | None:
    """None for less than a whole model."""

    def holds(prefix: str) -> bool:
        return any(key.startswith(prefix) for key in stored)

    if other := next((what for sign, what in OTHERS.items() if any(sign in key for key in stored)), None):
        raise unsupported(name, other)
    family = next((family for family, sign in SIGNS.items() if holds(sign)), None)
    if family is None or not holds(VAE) or f"{UNET}input_blocks.0.0.weight" not in stored:
        return None
    inputs, outputs = stored[f"{UNET}input_blocks.0.0.weight"].shape[1], len(stored.get(f"{UNET}out.2.bias", ()))
    if outputs and inputs != outputs * (2 if family == "zero123" else 1):
        raise unsupported(name, OTHER_INPUTS)
    if family != "sdxl" and holds(f"{UNET}label_emb."):
        raise unsupported(name, OTHER_CONDITIONS)
    return family


def marked_prediction(file: Path, stored: Mapping[str, Tensor], metadata: Mapping[str, str]) -> tuple[str, str]:
    """The prediction type and what shows it, or nothing. A mark of velocity wins: trainers write epsilon by default."""
    if "v_pred" in stored:
        return "v_prediction", "its v_pred key"
    yaml = file.with_suffix(".yaml")
    if yaml.is_file() and re.search(rb"""(?m)^\s*parameterization:\s*["']?v\b""", yaml.read_bytes()):
        return "v_prediction", yaml.name
    if (word := metadata.get(PREDICTION_KEY)) is None:
        return "", ""
    for prediction_type, short in PREDICTION_WORDS.items():
        if word in (prediction_type, short):
            return prediction_type, "its metadata"
    raise InputError(f"{file} says that it predicts '{word}', which is not supported")


def standard_configs(family: Family) -> Configs:
    tables = tomllib.loads(Path(__file__).with_name("standard.toml").read_text(encoding="utf-8"))
    shared, own = tables["all"], tables[family]
    return {part: shared.get(part, {}) | own.get(part, {}) for part in shared | own}
