"""The one interface that erasers, attacks and samplers see."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from .. import processes
from ..checkpoints.edit import TEXT, Edit
from ..errors import RunError

VAE_PIXELS = 2**19  # per call: two pictures of 512x512
PASS_CELLS = 2**15  # latent cells in a pass that keeps gradients: eight pictures of 512x512
ROUGH_CELLS = 256  # in a pass, under which converting the weights to bfloat16 costs more than it saves
SMALL_SIDE = 16  # up to which a CPU's fused attention is far slower backward, in bfloat16, than the plain one
NOT_FINITE = "the model gave values that are not finite: it is damaged, or needs --hardware.precision float32"
_rough = ContextVar("rough", default=False)


@contextmanager
def roughly() -> Iterator[None]:
    """For passes that only feed training: they may run in bfloat16. Pictures that are counted never do."""
    before = _rough.set(True)
    try:
        yield
    finally:
        _rough.reset(before)


def recomputed(module: nn.Module, *inputs: Any) -> Any:
    """Gradient checkpointing. An edit is taken off after the forward pass, so each block holds on to its weights."""
    weights = dict(module.named_parameters())
    return checkpoint(torch.func.functional_call, module, weights, inputs, tie_weights=False, use_reentrant=False)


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
    has_bfloat16: bool = field(default=False, kw_only=True)
    strict: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        self.device: torch.device = self.unet.device
        self.dtype: torch.dtype = self.unet.dtype
        side = self.unet.config.sample_size
        self.latent_shape: tuple[int, int, int] = (self.unet.config.out_channels, side, side)
        self.picture_size: int = side * 2 ** (len(self.vae.config.block_out_channels) - 1)
        self.timesteps: int = self.schedule.config.num_train_timesteps
        self._kept: Tensor = self.schedule.alphas_cumprod.to(self.device)
        self._recomputes: bool = self.unet.is_gradient_checkpointing
        self.pass_size = (self.pass_size or max(1, PASS_CELLS // side**2)) * processes.count()
        self._vae_batch = max(1, VAE_PIXELS // self.picture_size**2) * processes.count()

    @property
    def blank(self) -> Tensor:
        """The condition of guidance's other branch."""
        raise NotImplementedError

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

    def passes(self, count: int) -> list[slice]:
        """Rows that fit in memory together, with their gradients."""
        return [slice(start, start + self.pass_size) for start in range(0, count, self.pass_size)]

    def unet_inputs(self, noisy: Tensor, condition: Tensor) -> dict[str, Any]:
        return {"sample": noisy, "encoder_hidden_states": condition}

    def predict(self, noisy: Tensor, times: Tensor, condition: Tensor) -> Tensor:
        return processes.shared_out(self._run, (noisy, times.expand(len(noisy)), condition), self._unet_edit())

    def predict_alone(self, noisy: Tensor, times: Tensor, condition: Tensor) -> Tensor:
        """Every row passes through this process's network, where hooks can see it."""
        return self._run(self._unet_edit(), noisy, times, condition)

    def estimate(self, noisy: Tensor, times: Tensor, condition: Tensor) -> Tensor:
        """The clean latents that the network sees in `noisy`, whatever it was trained to predict."""
        signal, noise = self.levels(times)
        prediction = self.predict(noisy, times, condition)
        if self.schedule.config.prediction_type == "epsilon":
            return (noisy - noise * prediction) / signal
        return signal * noisy - noise * prediction

    def levels(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """The scales of signal and of noise, shaped to multiply latents."""
        kept = self._kept[times].view(-1, 1, 1, 1)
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
        latents = torch.cat(
            [processes.shared_out(lambda _, own: self.vae.encode(own).latent_dist.mean, [part], {}) for part in parts]
        )
        return latents * float(self.vae.config.scaling_factor)

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        """A picture with any non-finite value comes out all black, which the audit counts as broken.

        A `strict` model raises instead.
        """
        pictures = []
        for part in latents.to(self.device).split(self._vae_batch):
            scaled = part / self.vae.config.scaling_factor
            decoded = processes.shared_out(lambda _, own: self.vae.decode(own).sample, [scaled], {})
            finite = decoded.flatten(1).isfinite().all(dim=1)[:, None, None, None]
            if self.strict and not finite.all():
                raise RunError(NOT_FINITE)
            pictures.append(torch.where(finite, (decoded + 1) * 127.5, 0).clamp(0, 255).round().byte().cpu())
        return torch.cat(pictures)

    def _run(self, edit: Mapping[str, Tensor], noisy: Tensor, times: Tensor, condition: Tensor) -> Tensor:
        weights = {name: weight.to(self.dtype) for name, weight in edit.items()}
        inputs = self.unet_inputs(noisy.to(self.dtype), condition.to(self.dtype)) | {"timestep": times}
        with ExitStack() as modes:
            if self.has_bfloat16 and _rough.get() and noisy[:, 0].numel() >= ROUGH_CELLS:
                modes.enter_context(torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False))
                if torch.is_grad_enabled() and noisy.shape[-1] <= SMALL_SIDE and not self._recomputes:
                    modes.enter_context(sdpa_kernel(SDPBackend.MATH))
            prediction: Tensor = torch.func.functional_call(self.unet, weights, (), inputs, tie_weights=False).sample
        return prediction.float()

    def _unet_edit(self) -> Edit:
        return {name: weight for name, weight in self.edit.items() if not name.startswith(TEXT)}
