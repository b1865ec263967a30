"""Small models of each family's true architecture, with random weights, and any folder as a single file."""

import json

import torch
from diffusers import (
    AutoencoderKL,
    DDIMScheduler,
    EulerDiscreteScheduler,
    StableDiffusionPipeline,
    StableDiffusionXLPipeline,
    UNet2DConditionModel,
)
from safetensors.torch import save_file
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer

from benchmarks.random_weights import as_single_file
from expunge.checkpoints.opening import open_checkpoint
from expunge.files import BUNDLED

BETAS = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}


def write_family(path, family, prediction_type="epsilon"):
    torch.manual_seed(0)
    xl = family == "sdxl"
    blocks = {
        "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D"),
        "up_block_types": ("CrossAttnUpBlock2D", "UpBlock2D"),
    }
    sizes = {"block_out_channels": (8, 16), "norm_num_groups": 4, "attention_head_dim": (1, 2), "layers_per_block": 1}
    if xl:
        sizes |= {"addition_embed_type": "text_time", "addition_time_embed_dim": 4}
        sizes |= {"projection_class_embeddings_input_dim": 48, "transformer_layers_per_block": (1, 2)}
    unet = UNet2DConditionModel(
        sample_size=8, cross_attention_dim=40 if xl else 16, use_linear_projection=family != "sd1", **blocks, **sizes
    )
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 2, "up_block_types": ("UpDecoderBlock2D",) * 2}
    vae = AutoencoderKL(**blocks, block_out_channels=(4, 8), norm_num_groups=2, sample_size=16)

    def tokenizer(padded):
        return CLIPTokenizer.from_pretrained(BUNDLED / "demo/tokenizer", **{"pad_token": "!"} if padded else {})

    def config(width):
        sizes = {"hidden_size": width, "intermediate_size": 16, "projection_dim": width, "num_attention_heads": 2}
        return CLIPTextConfig(
            **sizes, num_hidden_layers=2, vocab_size=1208, max_position_embeddings=24, bos_token_id=0, eos_token_id=2
        )

    first = CLIPTextModel(config(16))
    if xl:
        scheduler = EulerDiscreteScheduler(**BETAS, timestep_spacing="leading", prediction_type=prediction_type)
        second = CLIPTextModelWithProjection(config(24))
        pipeline = StableDiffusionXLPipeline(vae, first, second, tokenizer(False), tokenizer(True), unet, scheduler)
    else:
        scheduler = DDIMScheduler(**BETAS, clip_sample=False, prediction_type=prediction_type)
        parts = vae, first, tokenizer(family == "sd2"), unet, scheduler
        pipeline = StableDiffusionPipeline(*parts, None, None, None, False)
    pipeline.save_pretrained(path)
    return path


def single_tensors(folder, dtype=None):
    checkpoint = open_checkpoint(folder)
    stored = as_single_file(checkpoint, checkpoint.tensors)
    stored = {key: tensor.to(dtype or tensor.dtype) for key, tensor in stored.items()}
    return stored | {"alphas_cumprod": torch.linspace(1, 0, 1000)}


def write_single(folder, file, extra=None, metadata=None, dtype=None):
    save_file(single_tensors(folder, dtype) | (extra or {}), file, metadata)
    return file


def rewrite(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
