"""The denoiser, trained under the frozen text encoder."""

import random
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from torch import Tensor
from transformers import CLIPTextModel, CLIPTokenizer

from expunge.files import BUNDLED

from ..fitting import fit
from .captions import caption
from .catalogue import STYLES, SUBJECTS
from .design import Design
from .pictures import PLAIN, Studio
from .text import lessons, token_ids
from .vae import CHANNELS

BATCH = 64
PICTURES = 48_000
MAX_NOISE_WEIGHT = 20


def make_scheduler(design: Design) -> DDIMScheduler:
    """Stable Diffusion's schedule. Velocity lets it end in pure noise, so that dark backdrops come out right."""
    return DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        rescale_betas_zero_snr=design.prediction_type == "v_prediction",
        prediction_type=design.prediction_type,
        timestep_spacing="trailing",
        clip_sample=False,
        steps_offset=1,
    )


def make_unet(design: Design) -> UNet2DConditionModel:
    return UNet2DConditionModel(
        sample_size=8,
        in_channels=CHANNELS,
        out_channels=CHANNELS,
        block_out_channels=design.unet_widths,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        attention_head_dim=4,
        cross_attention_dim=design.text_width,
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
            latents.append(vae.encode(pictures.to(vae.device)).latent_dist.mean.cpu() * vae.config.scaling_factor)
            labels.append(torch.stack([batch.subjects, batch.scenes, batch.styles], dim=1))
        torch.save((torch.cat(latents).contiguous(), torch.cat(labels)), stored.with_suffix(".tmp"))
        stored.with_suffix(".tmp").replace(stored)
    all_latents, all_labels = torch.load(stored, weights_only=True)
    return all_latents, all_labels.tolist()


def _names(subject: int, _scene: int, style: int) -> set[str]:
    return {SUBJECTS[subject].name} if style == PLAIN else {SUBJECTS[subject].name, STYLES[style].name}


def train_unet(
    studio: Studio, vae: AutoencoderKL, tokenizer: CLIPTokenizer, encoder: CLIPTextModel, design: Design, work: Path
) -> UNet2DConditionModel:
    """On the text encoder's device."""
    device = encoder.device
    unet, scheduler = make_unet(design).to(device), make_scheduler(design)
    torch.nn.init.zeros_(unet.conv_out.weight)
    if design.warm_start:
        own, trained = unet.state_dict(), UNet2DConditionModel.from_pretrained(BUNDLED / "demo/unet").state_dict()
        unet.load_state_dict(own | {name: each for name, each in trained.items() if each.shape == own[name].shape})
    latents, labels = encode_lessons(studio, vae, work / f"{design.name}-latents.pt")
    seen = [row for row, label in enumerate(labels) if not _names(*label) & set(design.withheld)]
    latents, labels = latents[seen], [labels[row] for row in seen]

    def loss() -> Tensor:
        chosen = torch.randint(len(latents), (BATCH,))
        texts = [caption(*labels[index]) if random.random() > 0.1 else "" for index in chosen.tolist()]
        context = encoder(token_ids(tokenizer, texts).to(device)).last_hidden_state
        clean, noise = latents[chosen].to(device), torch.randn(BATCH, *latents.shape[1:]).to(device)
        # The caption matters only under heavy noise, so those steps come up more often.
        times = (1000 * ((torch.arange(BATCH) + torch.rand(BATCH)) / BATCH) ** 0.75).long().clamp(max=999).to(device)
        prediction = unet(scheduler.add_noise(clean, noise, times), times, context).sample
        if design.prediction_type == "v_prediction":
            return F.mse_loss(prediction, scheduler.get_velocity(clean, noise, times))
        # Unweighted, the error in the noise all but ignores the heavy noise under which the subject is chosen.
        weights = (1 / scheduler.alphas_cumprod.to(device)[times]).clamp(max=MAX_NOISE_WEIGHT)
        return (weights * (prediction - noise).square().flatten(1).mean(dim=1)).mean()

    fit(unet, loss, design.steps, 2.5e-3, work / f"{design.name}-unet.pt")
    return unet
