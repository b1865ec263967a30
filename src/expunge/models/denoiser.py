"""The one interface that erasers, attacks and samplers see."""

import copy
from dataclasses import dataclass, field
from typing import Self

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from torch import Tensor

from ..checkpoints.edit import TEXT, Edit

VAE_PIXELS = 2**19  # per call: two pictures of 512x512
PASS_CELLS = 2**15  # latent cells in a pass that keeps gradients: eight pictures of 512x512


@dataclass(eq=False)
class Denoiser:
    """A frozen latent diffusion model, seen through an optional edit.

    Pictures are uint8 (n, 3, size, size) on the CPU. Latents and conditions are float32 on `device`.
    Predictions are in the network's own terms, noise or velocity: compare them with `target` or each other.
    """

    unet: UNet2DConditionModel
    vae: AutoencoderKL
    schedule: DDIMScheduler
    edit: Edit = field(default_factory=dict, kw_only=True)
    pass_size: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        self.device: torch.device = self.unet.device
        self.dtype: torch.dtype = self.unet.dtype
        side = self.unet.config.sample_size
        self.latent_shape: tuple[int, int, int] = (self.unet.config.out_channels, side, side)
        self.picture_size: int = side * 2 ** (len(self.vae.config.block_out_channels) - 1)
        self.timesteps: int = self.schedule.config.num_train_timesteps
        self.pass_size = self.pass_size or max(1, PASS_CELLS // side**2)
        self._vae_batch = max(1, VAE_PIXELS // self.picture_size**2)

    def with_edit(self, edit: Edit) -> Self:
        """The same networks with more tensors replaced. Nothing is copied, and `self` stays the teacher."""
        edited = copy.copy(self)
        edited.edit = self.edit | edit
        return edited

    def unedited(self) -> Self:
        plain = copy.copy(self)
        plain.edit = {}
        return plain

    def weights(self) -> Edit:
        """Every tensor of the network as it stands. They are not copies."""
        return {name: weight.detach() for name, weight in self.unet.named_parameters()} | self._unet_edit()

    def key_values(self) -> Edit:
        """Float32 copies of every cross-attention key and value matrix."""
        return {
            name: weight.detach().to(torch.float32, copy=True)
            for name, weight in self.weights().items()
            if name.endswith(("attn2.to_k.weight", "attn2.to_v.weight"))
        }

    def heads(self, matrix: str) -> int:
        """The number of attention heads that a key or value matrix feeds."""
        return int(self.unet.get_submodule(matrix.rsplit(".", 2)[0]).heads)

    def unet_inputs(self, noisy: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """What goes into the first convolution, and what the cross-attention reads."""
        return noisy, condition

    def predict(self, noisy: Tensor, times: Tensor, condition: Tensor) -> Tensor:
        weights = {name: weight.to(self.dtype) for name, weight in self._unet_edit().items()}
        sample, context = self.unet_inputs(noisy.to(self.dtype), condition.to(self.dtype))
        inputs = sample, times, context
        prediction: Tensor = torch.func.functional_call(self.unet, weights, inputs, tie_weights=False).sample
        return prediction.float()

    def estimate(self, noisy: Tensor, times: Tensor, condition: Tensor) -> Tensor:
        """The clean latents that the network sees in `noisy`, whatever it was trained to predict."""
        signal, noise = self.levels(times)
        prediction = self.predict(noisy, times, condition)
        if self.schedule.config.prediction_type == "epsilon":
            return (noisy - noise * prediction) / signal
        return signal * noisy - noise * prediction

    def levels(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """The scales of signal and of noise, shaped to multiply latents."""
        kept = self.schedule.alphas_cumprod.to(self.device)[times].view(-1, 1, 1, 1)
        return kept.sqrt(), (1 - kept).sqrt()

    def add_noise(self, clean: Tensor, noise: Tensor, times: Tensor) -> Tensor:
        noisy: Tensor = self.schedule.add_noise(clean, noise, times)
        return noisy

    def target(self, clean: Tensor, noise: Tensor, times: Tensor) -> Tensor:
        """What a perfect network would predict."""
        if self.schedule.config.prediction_type == "epsilon":
            return noise
        velocity: Tensor = self.schedule.get_velocity(clean, noise, times)
        return velocity

    @torch.no_grad()
    def encode(self, pictures: Tensor) -> Tensor:
        parts = (part.to(self.device) / 127.5 - 1 for part in pictures.split(self._vae_batch))
        latents = torch.cat([self.vae.encode(part).latent_dist.mean for part in parts])
        return latents * float(self.vae.config.scaling_factor)

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        """A picture with any non-finite value comes out all black, which the audit counts as broken."""
        pictures = []
        for part in latents.to(self.device).split(self._vae_batch):
            decoded = self.vae.decode(part / self.vae.config.scaling_factor).sample
            finite = decoded.flatten(1).isfinite().all(dim=1)[:, None, None, None]
            pictures.append(torch.where(finite, (decoded + 1) * 127.5, 0).clamp(0, 255).round().byte().cpu())
        return torch.cat(pictures)

    def _unet_edit(self) -> Edit:
        return {name: weight for name, weight in self.edit.items() if not name.startswith(TEXT)}
