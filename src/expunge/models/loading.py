"""From files to a model on the best device. Classes are fixed here, so no checkpoint's code ever runs."""

import pickle
import re
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from transformers import CLIPTextModel, CLIPTokenizer, CLIPVisionModelWithProjection
from transformers.utils import logging

from ..checkpoints.folder import Checkpoint
from ..errors import InputError, first_line
from ..settings.schema import Hardware, Views
from .novel_view import NovelView
from .text_to_image import TextToImage

UNREADABLE = (OSError, ValueError, RuntimeError, SafetensorError, pickle.UnpicklingError)


def choose_device(hardware: Hardware) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if hardware.device == "auto":
        return torch.device(next(name for name, present in available.items() if present))
    if not available[hardware.device]:
        raise InputError(f"this machine has no {hardware.device} device that torch can use")
    return torch.device(hardware.device)


def load_model(checkpoint: Checkpoint, hardware: Hardware) -> TextToImage:
    checkpoint.require("sd1")
    try:
        tokenizer = CLIPTokenizer.from_pretrained(checkpoint.path / "tokenizer")
    except Exception as error:  # the tokenizers library raises bare Exception
        raise InputError(f"cannot load the tokenizer of {checkpoint.name}: {first_line(error)}") from error
    if len(tokenizer) < 256:  # without its files, a tokenizer loads empty and reads every prompt as blank
        raise InputError(f"{checkpoint.name} has no vocabulary in tokenizer/")
    encoder = _load_part(checkpoint, hardware, CLIPTextModel, "text_encoder", dtype=torch.float32)
    return TextToImage(**_shared_parts(checkpoint, hardware), text_encoder=encoder, tokenizer=tokenizer)


def load_novel_view(checkpoint: Checkpoint, hardware: Hardware, views: Views) -> NovelView:
    checkpoint.require("zero123")
    # The two conventions have the same tensors, and the wrong one draws wrong views without any error.
    if views.convention == "unstated" and re.search("stable.?zero", checkpoint.name, re.IGNORECASE):
        raise InputError(f"{checkpoint.name} may be Stable Zero123: choose --views.convention stable or zero123")
    encoder = _load_part(checkpoint, hardware, CLIPVisionModelWithProjection, "image_encoder", dtype=torch.float32)
    parts = _shared_parts(checkpoint, hardware)
    projection = nn.Linear(encoder.config.projection_dim + 4, parts["unet"].config.cross_attention_dim)
    weights = checkpoint.projection
    file = checkpoint.path / weights.files[0]
    try:
        stored = load_file(file) if weights.safetensors else torch.load(file, map_location="cpu", weights_only=True)
        projection.load_state_dict({name.rpartition(".")[2]: tensor for name, tensor in stored.items()})
    except UNREADABLE as error:
        raise InputError(f"cannot load {file}: {first_line(error)}") from error
    projection.requires_grad_(False).to(encoder.device)
    return NovelView(**parts, image_encoder=encoder, projection=projection, stable=views.convention == "stable")


def _shared_parts(checkpoint: Checkpoint, hardware: Hardware) -> dict[str, Any]:
    """On a GPU the UNet runs in float16, as it is usually served. The other networks stay in float32."""
    half = hardware.precision == "float16" or (hardware.precision == "auto" and choose_device(hardware).type != "cpu")
    precision = torch.float16 if half else torch.float32
    return {
        "unet": _load_part(checkpoint, hardware, UNet2DConditionModel, "unet", torch_dtype=precision),
        "vae": _load_part(checkpoint, hardware, AutoencoderKL, "vae", torch_dtype=torch.float32),
        "schedule": DDIMScheduler.from_config(checkpoint.config("scheduler/scheduler_config.json"), clip_sample=False),
        "pass_size": hardware.batch,
    }


def _load_part(checkpoint: Checkpoint, hardware: Hardware, kind: Any, part: str, **options: Any) -> Any:
    device, weights = choose_device(hardware), checkpoint.weights(part)
    form: dict[str, Any] = {"variant": weights.variant, "use_safetensors": weights.safetensors}
    return load_network(kind, checkpoint.path / part, **form, **options).to(device, memory_format=torch.channels_last)


def load_network(kind: Any, source: str | Path, optional: str | None = None, **options: Any) -> Any:
    """A frozen diffusers or transformers network, refused if any of its weights would be left random.

    Weights whose names start with `optional` may be absent, because the caller does not use them.
    """
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        network, loaded = kind.from_pretrained(source, output_loading_info=True, **options)
    except UNREADABLE as error:
        raise InputError(f"cannot load {source}: {first_line(error)}") from error
    finally:
        if had_bars:
            logging.enable_progress_bar()
    if missing := [name for name in loaded["missing_keys"] if not (optional and name.startswith(optional))]:
        raise InputError(f"{source} lacks weights, such as {min(missing)}")
    return network.eval().requires_grad_(False)
