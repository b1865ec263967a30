"""Which family some configuration files describe, if any that expunge supports."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import InputError, first_line
from ..settings.schema import Family
from .checkpoint import NETWORKS, Configs

INDEX, SCHEDULER = "model_index.json", "scheduler/scheduler_config.json"
PREDICTION_TYPES = ("epsilon", "v_prediction")
PIPELINES: dict[str, Family] = {
    "StableDiffusionPipeline": "sd1",
    "StableDiffusionImg2ImgPipeline": "sd1",
    "StableDiffusionXLPipeline": "sdxl",
    "StableDiffusionXLImg2ImgPipeline": "sdxl",
    "Zero1to3StableDiffusionPipeline": "zero123",
    "Zero123Pipeline": "zero123",
}
OTHER_INPUTS = "an inpainting model, or one with other inputs"
OTHER_CONDITIONS = "a model with conditions other than text"


def unsupported(name: str, what: str) -> InputError:
    return InputError(f"{name} is {what}; only Stable Diffusion 1.x, 2.x and XL, and Zero123, are supported")


def read_architecture(name: str, folder: Path) -> tuple[Family, Configs]:
    if not (folder / INDEX).is_file():
        raise InputError(f"{name} is not a diffusers model: it has no {INDEX}")
    index, files = _read_json(folder / INDEX), {"unet": "unet/config.json", "scheduler": SCHEDULER}
    family = family_from(name, index, lambda part: _read_json(folder / files[part]))
    configs = {part: _read_json(folder / part / "config.json") for part in NETWORKS[family] if part != "projection"}
    scheduler = {"prediction_type": "epsilon"} | _read_json(folder / SCHEDULER)
    return family, configs | {"pipeline": index, "scheduler": scheduler}


def family_from(name: str, index: dict[str, Any], config_of: Callable[[str], dict[str, Any]]) -> Family:
    """`config_of` gives the configuration of the "unet" and of the "scheduler"."""
    if (family := PIPELINES.get(str(index.get("_class_name")))) is None:
        raise unsupported(name, f"a {index.get('_class_name')}")
    unet, scheduler = config_of("unet"), config_of("scheduler")
    if family == "sd1" and (unet.get("cross_attention_dim") == 1024 or unet.get("use_linear_projection")):
        family = "sd2"
    if family == "sdxl" and index.get("requires_aesthetics_score"):
        raise unsupported(name, "an SDXL refiner")
    if unet.get("in_channels", 4) != unet.get("out_channels", 4) * (2 if family == "zero123" else 1):
        raise unsupported(name, OTHER_INPUTS)
    added = unet.get("addition_embed_type") != ("text_time" if family == "sdxl" else None)
    if added or unet.get("time_cond_proj_dim") or unet.get("class_embed_type"):
        raise unsupported(name, OTHER_CONDITIONS)
    if str(scheduler.get("_class_name")).startswith("EDM"):
        raise unsupported(name, "a model with an EDM schedule")
    if (predicted := scheduler.get("prediction_type", "epsilon")) not in PREDICTION_TYPES:
        raise unsupported(name, f"a model that predicts '{predicted}'")
    return family


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error
