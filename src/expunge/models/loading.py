"""From files to a model on the best device."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import CLIPTokenizer
from transformers.utils import logging

from ..checkpoints.checkpoint import NETWORKS, Checkpoint, Configs
from ..checkpoints.edit import PREFIXES, edit_name, same_weights
from ..checkpoints.folder import Folder
from ..checkpoints.networks import build, network_class
from ..checkpoints.patch import Patch
from ..errors import InputError, first_line, out_of_memory
from ..files import BUNDLED
from ..settings.schema import Hardware, Views
from .denoiser import Denoiser, Origin, recomputed
from .devices import choose_device, dtype_of, has_bfloat16, memory
from .novel_view import NovelView
from .schedule import DiffusionSchedule
from .sdxl import Sdxl
from .text_to_image import TextToImage

UNREADABLE = (OSError, ValueError, RuntimeError, SafetensorError, pickle.UnpicklingError)
SDXL_MEMORY = 48e9  # under which its activations do not fit beside its weights


def load_model(
    checkpoint: Checkpoint, hardware: Hardware = Hardware(), views: Views = Views(), shared: Mapping[str, Any] = {}
) -> Any:
    """The family's `Denoiser`. `shared` has networks that are already loaded with the same weights, by part."""
    tokenizers = [part.replace("text_encoder", "tokenizer") for part in NETWORKS[checkpoint.family] if "text" in part]
    parts = {part: _tokenizer(checkpoint, part) for part in tokenizers}
    for part in NETWORKS[checkpoint.family]:
        parts[part] = shared[part] if part in shared else _load_part(checkpoint, hardware, part)
    scheduler = checkpoint.config("scheduler") | {"prediction_type": checkpoint.prediction_type}
    configs = {"scheduler": scheduler, "pipeline": checkpoint.config("pipeline")}
    return assemble(parts, configs, Origin(checkpoint.name, checkpoint.family, checkpoint.home), hardware, views)


def assemble(parts: dict[str, Any], configs: Configs, origin: Origin, hardware: Hardware, views: Views) -> Denoiser:
    """From networks that are frozen and on their device."""
    options = dict(parts)
    network = options.pop("unet")
    short = origin.family == "sdxl" and memory(network.device) < SDXL_MEMORY
    if hardware.recompute == "always" or (hardware.recompute == "auto" and short):
        network.enable_gradient_checkpointing(recomputed)
    may_autocast = hardware.precision == "auto" and network.dtype == torch.float32
    options |= {
        "network": network,
        "schedule": DiffusionSchedule(configs["scheduler"], network.device),
        "origin": origin,
        "pass_size": hardware.batch,
        "has_bfloat16": may_autocast and has_bfloat16(),
    }
    if origin.family == "sdxl":
        return Sdxl(**options, zero_blank=configs["pipeline"].get("force_zeros_for_empty_prompt", True))
    if origin.family != "zero123":
        return TextToImage(**options)
    # The two conventions have the same tensors, and the wrong one gives wrong views without any error.
    if views.convention == "unstated" and re.search("stable.?zero", origin.name, re.IGNORECASE):
        raise InputError(f"{origin.name} may be Stable Zero123: choose --views.convention stable or zero123")
    return NovelView(**options, stable=views.convention == "stable")


def unchanged_parts(checkpoint: Checkpoint, original: Checkpoint, loaded: Denoiser) -> dict[str, Any]:
    """The networks of the `loaded` original that `checkpoint` has too, exactly, and so need not load again."""

    def same(part: str) -> bool:
        old, new = original.tensors(part), checkpoint.tensors(part)
        if part != "projection" and original.config(part) != checkpoint.config(part):
            return False
        return old.keys() == new.keys() and all(old[n].dtype == new[n].dtype for n in old) and same_weights(old, new)

    return {part: network for part, network in loaded.parts.items() if part != "unet" and same(part)}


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


def _load_part(checkpoint: Checkpoint, hardware: Hardware, part: str) -> Any:
    device = choose_device(hardware)
    dtype, kind = dtype_of(part, hardware, device), None if part == "projection" else network_class(part)
    if isinstance(checkpoint, Patch):
        network = _load_part(checkpoint.base, hardware, part)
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
