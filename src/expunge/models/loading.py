"""From files to a model on the best device."""

import pickle
import re
from pathlib import Path
from typing import Any

import torch
from diffusers import DDIMScheduler
from safetensors import SafetensorError
from transformers import CLIPTokenizer
from transformers.utils import logging

from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.edit import PREFIXES, edit_name
from ..checkpoints.folder import Folder
from ..checkpoints.networks import build, network_class
from ..checkpoints.patch import Patch
from ..errors import InputError, first_line, out_of_memory
from ..files import BUNDLED
from ..settings.schema import Hardware, Views
from .denoiser import recomputed
from .devices import choose_device, memory
from .novel_view import NovelView
from .sdxl import Sdxl
from .text_to_image import TextToImage

UNREADABLE = (OSError, ValueError, RuntimeError, SafetensorError, pickle.UnpicklingError)
SDXL_MEMORY = 48e9  # under which its activations do not fit beside its weights


def load_model(checkpoint: Checkpoint, hardware: Hardware) -> TextToImage:
    checkpoint.require("text")
    parts = {"tokenizer": _tokenizer(checkpoint, "tokenizer")}
    parts |= {"text_encoder": _load_part(checkpoint, hardware, "text_encoder")} | _shared_parts(checkpoint, hardware)
    if checkpoint.family != "sdxl":
        return TextToImage(**parts)
    return Sdxl(
        **parts,
        text_encoder_2=_load_part(checkpoint, hardware, "text_encoder_2"),
        tokenizer_2=_tokenizer(checkpoint, "tokenizer_2"),
        zero_blank=checkpoint.config("pipeline").get("force_zeros_for_empty_prompt", True),
    )


def load_novel_view(checkpoint: Checkpoint, hardware: Hardware, views: Views) -> NovelView:
    checkpoint.require("views")
    # The two conventions have the same tensors, and the wrong one draws wrong views without any error.
    if views.convention == "unstated" and re.search("stable.?zero", checkpoint.name, re.IGNORECASE):
        raise InputError(f"{checkpoint.name} may be Stable Zero123: choose --views.convention stable or zero123")
    parts = {part: _load_part(checkpoint, hardware, part) for part in ("image_encoder", "projection")}
    return NovelView(**_shared_parts(checkpoint, hardware), **parts, stable=views.convention == "stable")


def load_network(kind: Any, source: str | Path, optional: str | None = None, **options: Any) -> Any:
    """A frozen diffusers or transformers network, refused if any of its weights would be left random.

    Weights whose names start with `optional` may be absent, because the caller does not use them.
    """
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        network, loaded = kind.from_pretrained(source, output_loading_info=True, **options)
    except UNREADABLE as error:
        if out_of_memory(error):
            raise
        raise InputError(f"cannot load {source}: {first_line(error)}") from error
    finally:
        if had_bars:
            logging.enable_progress_bar()
    if missing := [name for name in loaded["missing_keys"] if not (optional and name.startswith(optional))]:
        raise InputError(f"{source} lacks weights, such as {min(missing)}")
    return network.eval().requires_grad_(False)


def _tokenizer(checkpoint: Checkpoint, part: str) -> CLIPTokenizer:
    source, options = checkpoint.home / part, {}
    if not source.is_dir() and not isinstance(checkpoint, Folder):
        source = BUNDLED / "clip-vocabulary"
        options = {"pad_token": "!"} if part == "tokenizer_2" or checkpoint.family == "sd2" else {}
    try:
        tokenizer = CLIPTokenizer.from_pretrained(source, local_files_only=True, **options)
    except Exception as error:  # the tokenizers library raises bare Exception
        raise InputError(f"cannot load the {part} of {checkpoint.name}: {first_line(error)}") from error
    rows = checkpoint.config(part.replace("tokenizer", "text_encoder")).get("vocab_size", len(tokenizer))
    # Without its files, a tokenizer loads empty and reads every prompt as blank.
    if not 256 <= len(tokenizer) <= rows:
        raise InputError(f"{checkpoint.name} has no vocabulary in {part}/ that fits its text encoder")
    return tokenizer


def _shared_parts(checkpoint: Checkpoint, hardware: Hardware) -> dict[str, Any]:
    """On a GPU the UNet runs in float16, as it is usually served. The other networks stay in float32."""
    half = hardware.precision == "float16" or (hardware.precision == "auto" and choose_device(hardware).type != "cpu")
    changes = {"clip_sample": False, "prediction_type": checkpoint.prediction_type}
    unet = _load_part(checkpoint, hardware, "unet", torch.float16 if half else torch.float32)
    short = checkpoint.family == "sdxl" and memory(unet.device) < SDXL_MEMORY
    if hardware.recompute == "always" or (hardware.recompute == "auto" and short):
        unet.enable_gradient_checkpointing(recomputed)
    return {
        "unet": unet,
        "has_bfloat16": hardware.precision == "auto" and not half and torch.cpu._is_avx512_bf16_supported(),
        "vae": _load_part(checkpoint, hardware, "vae"),
        "schedule": DDIMScheduler.from_config(checkpoint.config("scheduler") | changes),
        "pass_size": hardware.batch,
    }


def _load_part(checkpoint: Checkpoint, hardware: Hardware, part: str, dtype: torch.dtype = torch.float32) -> Any:
    device, kind = choose_device(hardware), None if part == "projection" else network_class(part)
    if isinstance(checkpoint, Patch):
        network = _load_part(checkpoint.base, hardware, part, dtype)
        for name, weight in network.named_parameters():
            if (new := checkpoint.edit.get(edit_name(PREFIXES[part], name))) is not None:
                weight.copy_(new)
        return network
    if isinstance(checkpoint, Folder) and kind:
        weights = checkpoint.weights(part)
        form = {"variant": weights.variant, "use_safetensors": weights.safetensors}
        precision = {"torch_dtype" if part in ("unet", "vae") else "dtype": dtype}
        network = load_network(kind, checkpoint.path / part, None, **form, **precision)
    else:
        network = build(checkpoint, part)
        tensors = {name: each.to(device, dtype).contiguous() for name, each in checkpoint.tensors(part).items()}
        try:
            network.load_state_dict(tensors, assign=True)
        except RuntimeError as error:
            cause = str(error).splitlines()[-1].strip()
            raise InputError(f"cannot load the {part} of {checkpoint.name}: {cause}") from error
    return network.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)
