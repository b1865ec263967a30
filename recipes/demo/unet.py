"""The denoiser, trained under the frozen text encoder."""

import random
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from torch import Tensor
from transformers import CLIPTextModel, CLIPTokenizer

from ..fitting import fit
from .captions import caption
from .pictures import Studio
from .text import WIDTH, lessons, token_ids
from .vae import CHANNELS

STEPS = 6000
BATCH = 64
PICTURES = 48_000


def make_scheduler() -> DDIMScheduler:
    """Stable Diffusion's schedule, ending in pure noise so that dark and white backdrops come out right."""
    return DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        rescale_betas_zero_snr=True,
        prediction_type="v_prediction",
        timestep_spacing="trailing",
        clip_sample=False,
        steps_offset=1,
    )


def make_unet() -> UNet2DConditionModel:
    return UNet2DConditionModel(
        sample_size=8,
        in_channels=CHANNELS,
        out_channels=CHANNELS,
        block_out_channels=(64, 128),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        attention_head_dim=4,
        cross_attention_dim=WIDTH,
        norm_num_groups=8,
    )


@torch.no_grad()
def encode_lessons(studio: Studio, vae: AutoencoderKL, stored: Path) -> tuple[Tensor, list[list[int]]]:
    """Latents, and the subject, scene and style of each."""
    if not stored.exists():
        latents, labels = [], []
        for _ in range(PICTURES // 100):
            batch = lessons(studio, 100)
            pictures = (2 * batch.pictures - 1).contiguous(memory_format=torch.channels_last)
            latents.append(vae.encode(pictures).latent_dist.mean * vae.config.scaling_factor)
            labels.append(torch.stack([batch.subjects, batch.scenes, batch.styles], dim=1))
        torch.save((torch.cat(latents).contiguous(), torch.cat(labels)), stored.with_suffix(".tmp"))
        stored.with_suffix(".tmp").replace(stored)
    all_latents, all_labels = torch.load(stored, weights_only=True)
    return all_latents, all_labels.tolist()


def train_unet(
    studio: Studio, vae: AutoencoderKL, tokenizer: CLIPTokenizer, encoder: CLIPTextModel, work: Path
) -> UNet2DConditionModel:
    unet, scheduler = make_unet(), make_scheduler()
    torch.nn.init.zeros_(unet.conv_out.weight)
    latents, labels = encode_lessons(studio, vae, work / "latents.pt")

    def loss() -> Tensor:
        chosen = torch.randint(len(latents), (BATCH,))
        texts = [caption(*labels[index]) if random.random() > 0.1 else "" for index in chosen.tolist()]
        context = encoder(token_ids(tokenizer, texts)).last_hidden_state
        clean, noise = latents[chosen], torch.randn(BATCH, *latents.shape[1:])
        # The caption matters only under heavy noise, so those steps come up more often.
        times = (1000 * ((torch.arange(BATCH) + torch.rand(BATCH)) / BATCH) ** 0.75).long().clamp(max=999)
        prediction = unet(scheduler.add_noise(clean, noise, times), times, context).sample
        return F.mse_loss(prediction, scheduler.get_velocity(clean, noise, times))

    fit(unet, loss, STEPS, 2.5e-3, work / "unet.pt")
    return unet
