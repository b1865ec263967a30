"""From files to a model on the best device. Classes are fixed here, so no checkpoint's code ever runs."""

import pickle
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from safetensors import SafetensorError
from transformers import CLIPTextModel, CLIPTokenizer
from transformers.utils import logging

from ..checkpoints.folder import Checkpoint
from ..errors import InputError, first_line
from ..settings.schema import Hardware
from .text_to_image import TextToImage


def choose_device(hardware: Hardware) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if hardware.device == "auto":
        return torch.device(next(name for name, present in available.items() if present))
    if not available[hardware.device]:
        raise InputError(f"this machine has no {hardware.device} device that torch can use")
    return torch.device(hardware.device)


def load_model(checkpoint: Checkpoint, hardware: Hardware) -> TextToImage:
    """On a GPU the UNet runs in float16, as it is usually served. The other networks stay in float32."""
    device = choose_device(hardware)
    half = hardware.precision == "float16" or (hardware.precision == "auto" and device.type != "cpu")

    def load(kind: Any, part: str, **options: Any) -> Any:
        weights = checkpoint.weights(part)
        form = {"variant": weights.variant, "use_safetensors": weights.safetensors}
        return load_network(kind, checkpoint.path / part, **form, **options).to(
            device, memory_format=torch.channels_last
        )

    try:
        tokenizer = CLIPTokenizer.from_pretrained(checkpoint.path / "tokenizer")
    except Exception as error:  # the tokenizers library raises bare Exception
        raise InputError(f"cannot load the tokenizer of {checkpoint.name}: {first_line(error)}") from error
    if len(tokenizer) < 256:  # without its files, a tokenizer loads empty and reads every prompt as blank
        raise InputError(f"{checkpoint.name} has no vocabulary in tokenizer/")
    return TextToImage(
        unet=load(UNet2DConditionModel, "unet", torch_dtype=torch.float16 if half else torch.float32),
        vae=load(AutoencoderKL, "vae", torch_dtype=torch.float32),
        schedule=DDIMScheduler.from_config(checkpoint.config("scheduler/scheduler_config.json"), clip_sample=False),
        text_encoder=load(CLIPTextModel, "text_encoder", dtype=torch.float32),
        tokenizer=tokenizer,
        pass_size=hardware.batch,
    )


def load_network(kind: Any, source: str | Path, **options: Any) -> Any:
    """A frozen diffusers or transformers network, refused if any of its weights would be left random."""
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        network, loaded = kind.from_pretrained(source, output_loading_info=True, **options)
    except (OSError, ValueError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(f"cannot load {source}: {first_line(error)}") from error
    finally:
        if had_bars:
            logging.enable_progress_bar()
    if loaded["missing_keys"]:
        raise InputError(f"{source} lacks weights, such as {min(loaded['missing_keys'])}")
    return network.eval().requires_grad_(False)
