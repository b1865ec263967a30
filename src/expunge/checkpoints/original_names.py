"""Where a single file keeps each tensor: the names of the original code, which ComfyUI and AUTOMATIC1111 read."""

import re
from dataclasses import dataclass

from torch import Tensor

from .checkpoint import Checkpoint

UNET, VAE = "model.diffusion_model.", "first_stage_model."
ENCODERS = {
    ("sd1", "text_encoder"): "cond_stage_model.transformer.",
    ("sd2", "text_encoder"): "cond_stage_model.model.",
    ("sdxl", "text_encoder"): "conditioner.embedders.0.transformer.",
    ("sdxl", "text_encoder_2"): "conditioner.embedders.1.model.",
    ("zero123", "image_encoder"): "cond_stage_model.model.visual.",
    ("zero123", "projection"): "cc_projection.",
}
UNET_ENDS = {
    "time_embedding.linear_1.": "time_embed.0.",
    "time_embedding.linear_2.": "time_embed.2.",
    "add_embedding.linear_1.": "label_emb.0.0.",
    "add_embedding.linear_2.": "label_emb.0.2.",
    "conv_in.": "input_blocks.0.0.",
    "conv_norm_out.": "out.0.",
    "conv_out.": "out.2.",
}
UNET_RESNET = {
    "norm1.": "in_layers.0.",
    "conv1.": "in_layers.2.",
    "time_emb_proj.": "emb_layers.1.",
    "norm2.": "out_layers.0.",
    "conv2.": "out_layers.3.",
    "conv_shortcut.": "skip_connection.",
}
VAE_WORDS = {
    "mid_block.resnets.0.": "mid.block_1.",
    "mid_block.resnets.1.": "mid.block_2.",
    "mid_block.attentions.0.": "mid.attn_1.",
    "down_blocks.": "down.",
    "resnets.": "block.",
    "samplers.0.": "sample.",
    "conv_shortcut.": "nin_shortcut.",
    "conv_norm_out.": "norm_out.",
    "group_norm.": "norm.",
    "to_out.0.": "proj_out.",
    "to_": "",
}
OPEN_CLIP_WORDS = {
    "embeddings.position_embedding.weight": "positional_embedding",
    "embeddings.patch_embedding.": "conv1.",
    "embeddings.": "",
    "encoder.layers.": "transformer.resblocks.",
    "final_layer_norm.": "ln_final.",
    "pre_layrnorm.": "ln_pre.",
    "post_layernorm.": "ln_post.",
    "layer_norm": "ln_",
    "self_attn.": "attn.",
    "fc1.": "c_fc.",
    "fc2.": "c_proj.",
}


@dataclass(frozen=True)
class Place:
    key: str
    third: int | None = None  # OpenCLIP stacks queries, keys and values
    transposed: bool = False

    def within(self, stored: Tensor) -> Tensor:
        """A view, so that writing to it changes `stored`."""
        part = stored if self.third is None else stored.chunk(3)[self.third]
        return part.T if self.transposed else part


def places(checkpoint: Checkpoint, part: str, name: str) -> list[Place]:
    """Where a parameter may be. Tools differ on a few; the usual place comes first."""
    if part == "unet":
        return [Place(UNET + unet_name(checkpoint, name))]
    if part == "vae":
        last = len(checkpoint.config("vae")["block_out_channels"]) - 1
        name = re.sub(r"up_blocks\.(\d+)", lambda found: f"up.{last - int(found[1])}", name)
        return [Place(VAE + _reworded(name, VAE_WORDS))]
    prefix, name = ENCODERS[checkpoint.family, part], re.sub(r"^(text|vision)_model\.", "", name)
    if part == "projection":
        return [Place(prefix + name)]
    if prefix.endswith("transformer."):
        return [Place(f"{prefix}text_model.{name}"), Place(prefix + name)]
    if name.endswith("_projection.weight"):
        own = "proj" if part == "image_encoder" else "text_projection"
        return [Place(prefix + own, transposed=True), Place(prefix + name)]
    name = _reworded(name, OPEN_CLIP_WORDS)
    if stacked := re.fullmatch(r"(.*)\.([qkv])_proj\.(\w+)", name):
        return [Place(f"{prefix}{stacked[1]}.in_proj_{stacked[3]}", "qkv".index(stacked[2]))]
    return [Place(prefix + name)]


def unet_name(checkpoint: Checkpoint, name: str) -> str:
    found = re.fullmatch(r"(down|mid|up)_blocks?\.?(\d*)\.(\w+)\.(\d+)\.(.*)", name)
    if found is None:
        return _reworded(name, UNET_ENDS)
    side, block, kind, index, rest = found[1], int(found[2] or 0), found[3], int(found[4]), found[5]
    config, attends = checkpoint.config("unet"), int(kind == "attentions")
    rest, stride = _reworded(rest, UNET_RESNET) if kind == "resnets" else rest, config.get("layers_per_block", 2) + 1
    if side == "mid":
        return f"middle_block.{2 * index + attends}.{rest}"
    if kind == "downsamplers":
        return f"input_blocks.{stride * (block + 1)}.0.{rest.replace('conv.', 'op.')}"
    if kind == "upsamplers":
        return f"output_blocks.{stride * (block + 1) - 1}.{1 + ('Attn' in config['up_block_types'][block])}.{rest}"
    if side == "down":
        return f"input_blocks.{stride * block + index + 1}.{attends}.{rest}"
    return f"output_blocks.{stride * block + index}.{attends}.{rest}"


def _reworded(name: str, words: dict[str, str]) -> str:
    for ours, theirs in words.items():
        name = name.replace(ours, theirs)
    return name
