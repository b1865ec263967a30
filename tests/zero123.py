"""Zero123's two diffusers layouts, with random weights."""

import json

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from safetensors.torch import save_file
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

# The pipeline, the projection's folder, the prefix of its keys, and whether weights are safetensors.
LAYOUTS = {
    "kxic": ("Zero1to3StableDiffusionPipeline", "cc_projection", "projection", False),
    "dreamgaussian": ("Zero123Pipeline", "clip_camera_projection", "proj", True),
}


def small_networks():
    blocks = {"down_block_types": ("CrossAttnDownBlock2D",), "up_block_types": ("CrossAttnUpBlock2D",)}
    sizes = {"block_out_channels": (32,), "layers_per_block": 1, "cross_attention_dim": 16}
    unet = UNet2DConditionModel(sample_size=8, in_channels=8, **blocks, **sizes)
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 2, "up_block_types": ("UpDecoderBlock2D",) * 2}
    vae = AutoencoderKL(**blocks, block_out_channels=(8, 8), norm_num_groups=4)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return unet, vae, CLIPVisionModelWithProjection(CLIPVisionConfig(**sizes, patch_size=56, projection_dim=16))


def write_zero123(path, layout, networks=small_networks):
    pipeline, part, prefix, safe = LAYOUTS[layout]
    torch.manual_seed(0)
    unet, vae, encoder = networks()
    unet.save_pretrained(path / "unet", safe_serialization=safe)
    vae.save_pretrained(path / "vae", safe_serialization=safe)
    encoder.save_pretrained(path / "image_encoder")
    betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    DDIMScheduler(**betas, steps_offset=1, clip_sample=False, set_alpha_to_one=False).save_pretrained(
        path / "scheduler"
    )
    width = encoder.config.projection_dim
    weights = {f"{prefix}.{name}": value for name, value in torch.nn.Linear(width + 4, width).state_dict().items()}
    (path / part).mkdir()
    if safe:
        save_file(weights, path / part / "diffusion_pytorch_model.safetensors")
    else:
        torch.save(weights, path / part / "diffusion_pytorch_model.bin")
    (path / part / "config.json").write_text("{}")
    (path / part / "remote.py").write_text("raise SystemExit('code from a checkpoint ran')\n")
    (path / "model_index.json").write_text(json.dumps({"_class_name": pipeline, part: ["remote", "Projection"]}))
    return path
