"""The class of each network. They are fixed here, so no checkpoint's code ever runs."""

from typing import Any

import torch
from torch import nn

from .checkpoint import Checkpoint

POSE_WIDTH = 4


def network_class(part: str) -> Any:
    import diffusers  # takes seconds, which `inspect` can often do without
    import transformers

    library, name = {
        "unet": (diffusers, "UNet2DConditionModel"),
        "vae": (diffusers, "AutoencoderKL"),
        "text_encoder": (transformers, "CLIPTextModel"),
        "text_encoder_2": (transformers, "CLIPTextModelWithProjection"),
        "image_encoder": (transformers, "CLIPVisionModelWithProjection"),
    }[part]
    return getattr(library, name)


def build(checkpoint: Checkpoint, part: str) -> Any:
    """With no weights yet: its parameters are on the meta device."""
    if part == "projection":
        width = checkpoint.config("image_encoder")["projection_dim"] + POSE_WIDTH
        return nn.Linear(width, checkpoint.config("unet")["cross_attention_dim"], device="meta")
    from accelerate import init_empty_weights

    kind, config = network_class(part), checkpoint.config(part)
    with init_empty_weights():
        return kind.from_config(config) if part in ("unet", "vae") else kind(kind.config_class(**config))


def shapes(checkpoint: Checkpoint, part: str) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in build(checkpoint, part).named_parameters()}
