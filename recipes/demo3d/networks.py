"""The three networks: the autoencoder, the picture encoder and the denoiser."""

from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, UNet2DConditionModel
from torch import Tensor, nn
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

from expunge.files import BUNDLED
from expunge.models.denoiser import Origin
from expunge.models.novel_view import NovelView
from expunge.models.schedule import DiffusionSchedule
from expunge.multiview.retouching import retouched

from ..demo.design import DEMO
from ..demo.unet import make_scheduler
from ..fitting import fit
from .renders import ELEVATION, SIZE, Renders

WIDTH = 96
VAE_STEPS, ENCODER_STEPS, UNET_STEPS = 600, 2000, 4500
BATCH = 64
POSE_GAIN = 3.0  # a pose is a few numbers among many, and would be drowned


def untrained() -> NovelView:
    """The autoencoder starts as that of `demo`."""
    vae = AutoencoderKL.from_pretrained(BUNDLED / "demo/vae").to(memory_format=torch.channels_last)
    unet = UNet2DConditionModel(
        sample_size=8,
        in_channels=2 * vae.config.latent_channels,
        out_channels=vae.config.latent_channels,
        block_out_channels=(64, 128),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        attention_head_dim=4,
        cross_attention_dim=WIDTH,
        norm_num_groups=8,
    )
    nn.init.zeros_(unet.conv_out.weight)
    config = CLIPVisionConfig(
        image_size=SIZE,
        patch_size=8,
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=3,
        num_attention_heads=4,
        projection_dim=WIDTH,
    )
    projection = nn.Linear(WIDTH + 4, WIDTH)
    projection.weight.data[:, -4:] *= 3 * POSE_GAIN
    projection.weight.data[:, :3] *= 3
    schedule = DiffusionSchedule(dict(make_scheduler(DEMO).config), unet.device)
    parts = {
        "network": unet,
        "vae": vae,
        "image_encoder": CLIPVisionModelWithProjection(config),
        "projection": projection,
    }
    return NovelView(**parts, schedule=schedule, origin=Origin("demo-3d", "zero123"))


def pick(renders: Renders, count: int) -> tuple[Tensor, Tensor]:
    objects, views = renders.azimuths.shape
    return torch.randint(objects, (count,)), torch.randint(views, (count,))


def train_vae(model: NovelView, targets: Renders, work: Path) -> None:
    """It learns the posterior's mean only: the variance stays silenced."""
    vae = model.vae

    def loss() -> Tensor:
        truth = (targets.pictures[pick(targets, 16)] / 127.5 - 1).contiguous(memory_format=torch.channels_last)
        mean = vae.encode(truth).latent_dist.mean
        decoded = vae.decode(mean + 0.04 * mean.detach().std() * torch.randn_like(mean)).sample
        return F.smooth_l1_loss(decoded, truth, beta=0.1)

    fit(vae, loss, VAE_STEPS, 1.5e-3, work / "vae.pt")
    spread = model.encode(targets.pictures[:, ::16].flatten(0, 1)).std().item()
    vae.register_to_config(scaling_factor=round(vae.config.scaling_factor / spread, 4))


def train_encoder(model: NovelView, inputs: Renders, work: Path) -> None:
    """It learns which object it sees, and from where."""
    codes = torch.randn(len(inputs.pictures), WIDTH - 3)

    def loss() -> Tensor:
        chosen = pick(inputs, 96)
        pictures, turn = inputs.pictures[chosen], inputs.azimuths[chosen].deg2rad()
        pictures = torch.cat([pictures[:24], retouched(pictures[24:])])
        pose, code = model.image_encoder(model.clip_pixels(pictures)).image_embeds.split([3, WIDTH - 3], dim=1)
        true_pose = torch.stack([turn.cos(), turn.sin(), (inputs.elevations[chosen] - ELEVATION) / 30], dim=1)
        return F.mse_loss(code, codes[chosen[0]]) + 3 * F.smooth_l1_loss(pose / POSE_GAIN, true_pose, beta=0.1)

    fit(model.image_encoder, loss, ENCODER_STEPS, 3e-3, work / "encoder.pt")


def train_unet(model: NovelView, targets: Renders, inputs: Renders, work: Path) -> None:
    latents = torch.stack([model.encode(each) for each in targets.pictures])
    embedded = torch.stack(
        [torch.stack([model.embed(each), model.embed(retouched(each))], dim=1) for each in inputs.pictures]
    )

    def loss() -> Tensor:
        given = pick(inputs, BATCH)
        wanted = given[0], pick(targets, BATCH)[1]
        turns, tilts = targets.azimuths[wanted] - inputs.azimuths[given], targets.elevations[wanted]
        seen = embedded[*given, torch.arange(BATCH) % 2]
        condition = model.condition(seen, turns, tilts - inputs.elevations[given], inputs.elevations[given])
        condition = condition.replacing(torch.rand(BATCH) <= 0.08, model.blank)
        clean, noise = latents[wanted], torch.randn(BATCH, *model.latent_shape)
        # The condition matters only under heavy noise, so those steps come up more often.
        times = ((torch.arange(BATCH) + torch.rand(BATCH)) / BATCH) ** 0.5
        prediction = model.predict(model.add_noise(clean, noise, times), times, condition)
        return F.mse_loss(prediction, model.schedule.target(clean, noise, times))

    fit(nn.ModuleList([model.network, model.projection]), loss, UNET_STEPS, 2.5e-3, work / "unet.pt")
