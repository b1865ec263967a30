"""A model from a diffusers pipeline in memory. It shares the pipeline's weights, and never changes them."""

from pathlib import Path
from typing import Any

from torch import nn

from ..checkpoints.architecture import family_from
from ..checkpoints.checkpoint import NETWORKS
from ..checkpoints.folder import PROJECTIONS
from ..errors import InputError
from ..settings.schema import Hardware, Views
from .adapters import shared_copy
from .denoiser import Denoiser, Origin
from .devices import choose_device, dtype_of
from .loading import assemble


def origin_of(pipeline: Any) -> Origin:
    """A pipeline that came from a folder has that folder's settings, list of concepts and judge."""
    name = type(pipeline).__name__
    if not hasattr(pipeline, "components"):
        raise InputError(f"a model is a diffusers pipeline, a path or a hub id, not a {name}")
    index = dict(pipeline.config) | {"_class_name": name}
    family = family_from("the pipeline", index, lambda part: dict(getattr(pipeline, part).config))
    source = str(pipeline.name_or_path or "")
    return Origin(source or name, family, Path(source) if source and Path(source).is_dir() else None)


def wrap_pipeline(pipeline: Any, origin: Origin, hardware: Hardware, views: Views) -> Denoiser:
    """A weight is copied only where it has to change device or precision."""
    on_accelerator = hardware.device == "auto" and pipeline.unet.device.type not in ("cpu", "meta")
    device = pipeline.unet.device if on_accelerator else choose_device(hardware)
    parts = {name: getattr(pipeline, name) for name in ("tokenizer", "tokenizer_2") if hasattr(pipeline, name)}
    for part in NETWORKS[origin.family]:
        network = shared_copy(_network(pipeline, part))
        parts[part] = nn.Module.to(network.eval(), device, dtype_of(part, hardware, device))
    configs = {"scheduler": dict(pipeline.scheduler.config), "pipeline": dict(pipeline.config)}
    return assemble(parts, configs, origin, hardware, views)


def _network(pipeline: Any, part: str) -> nn.Module:
    names = PROJECTIONS if part == "projection" else [part]
    network = next((getattr(pipeline, name) for name in names if getattr(pipeline, name, None) is not None), None)
    if not isinstance(network, nn.Module):
        raise InputError(f"the pipeline has no {part}")
    if any(hasattr(module, "_hf_hook") for module in network.modules()):
        raise InputError("the pipeline offloads its weights; call remove_all_hooks() on it first")
    if any(".base_layer." in name for name, _ in network.named_parameters()):
        raise InputError("the pipeline has a LoRA loaded; call fuse_lora() and unload_lora_weights() on it first")
    if part == "projection":  # its own code wraps one linear layer
        return next(module for module in network.modules() if isinstance(module, nn.Linear))
    return network
