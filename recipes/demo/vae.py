"""The autoencoder: 32x32 pictures to 8x8 latents of 8 channels."""

from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL
from torch import Tensor

from ..fitting import fit
from .pictures import SIZE, Studio

STEPS = 2400
CHANNELS = 8


def train_vae(studio: Studio, work: Path) -> AutoencoderKL:
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(16, 32, 64),
        latent_channels=CHANNELS,
        norm_num_groups=4,
        sample_size=SIZE,
        mid_block_add_attention=False,
    ).to(memory_format=torch.channels_last)

    def pictures(count: int) -> Tensor:
        drawn = studio.draw(studio.any_subjects(count, strangers=0.1)).pictures
        return (2 * drawn - 1).contiguous(memory_format=torch.channels_last)

    def loss() -> Tensor:
        truth = pictures(16)
        posterior = vae.encode(truth).latent_dist
        error = F.smooth_l1_loss(vae.decode(posterior.sample()).sample, truth, beta=0.1)
        return error + 4e-6 * posterior.kl().mean()

    fit(vae, loss, STEPS, 4e-3, work / "vae.pt")
    with torch.no_grad():
        torch.manual_seed(0)
        vae.register_to_config(scaling_factor=round(1 / vae.encode(pictures(512)).latent_dist.mean.std().item(), 4))
    return vae.to(memory_format=torch.contiguous_format)
