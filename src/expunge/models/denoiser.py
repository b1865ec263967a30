"""The one interface that erasers, attacks and samplers see. Each family of models is a subclass."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from .. import processes
from ..checkpoints.edit import PREFIXES, Edit, Weights, composed, edit_name, merged, part_of
from ..errors import InputError, RunError
from ..settings.layers import Changes
from ..settings.schema import Family
from .adapters import Adapters
from .condition import Condition
from .schedule import NoiseSchedule

type Role = Literal["all", "key-value", "cross-attention", "self-attention", "transformer", "unconditional", "image"]
VAE_PIXELS = 2**19  # per call: two images of 512x512
PASS_CELLS = 2**15  # latent cells in a pass that keeps gradients: eight images of 512x512
AUTOCAST_CELLS = 256  # in a pass, under which converting the weights to bfloat16 costs more than it saves
SMALL_SIDE = 16  # up to which a CPU's fused attention is far slower backward, in bfloat16, than the plain one
NOT_FINITE = "the model gave values that are not finite: it is damaged, or needs --hardware.precision float32"
_autocasting = ContextVar("autocasting", default=False)


@contextmanager
def autocast() -> Iterator[None]:
    """For passes that only feed training: they may run in bfloat16. Images that are counted never do."""
    before = _autocasting.set(True)
    try:
        yield
    finally:
        _autocasting.reset(before)


def recomputed(module: nn.Module, *inputs: Any) -> Any:
    """Gradient checkpointing. An edit is taken off after the forward pass, so each block holds on to its weights."""
    weights = dict(module.named_parameters())
    return checkpoint(torch.func.functional_call, module, weights, inputs, tie_weights=False, use_reentrant=False)


@dataclass(frozen=True)
class Origin:
    """Where a model came from. `home` may hold its own settings, list of concepts and judge."""

    name: str
    family: Family
    home: Path | None = None
    changes: Changes = field(default_factory=dict)  # the settings that it was loaded with


@dataclass(eq=False, repr=False, kw_only=True)
class Denoiser:
    """A frozen latent diffusion model, seen through an optional edit.

    Images are uint8 (n, 3, size, size) on the CPU. Latents and conditions are float32 on `device`. Times run from
    0 (clean) to 1. Predictions are in the network's own terms: compare them with the schedule's target or each other.
    """

    # A pattern for the names of each role's parameters. These, `latent_shape` and `call` are a UNet's.
    ROLES: ClassVar[Mapping[Role, str]] = {
        "all": "",
        "key-value": r"attn2\.to_[kv]\.weight",
        "cross-attention": r"\.attn2\.",
        "self-attention": r"\.attn1\.",
        "transformer": r"\.attentions\.",
        "unconditional": r"^(?!time_embedding\.|conv_norm_out\.|conv_out\.|.*\.attn2\.)",  # as ESD-u has it
        "image": r"^(?!.*\.attn2\.)",  # all but cross-attention
    }

    network: Any
    vae: Any
    schedule: NoiseSchedule
    origin: Origin
    edit: Edit = field(default_factory=dict)
    pass_size: int = 0  # rows in one process's training pass; 0 goes by their size
    has_bfloat16: bool = False
    strict: bool = False  # raise on an image that is not finite

    def __post_init__(self) -> None:
        self.device: torch.device = self.network.device
        self.dtype: torch.dtype = self.network.dtype
        self.image_size: int = self.latent_shape[1] * 2 ** (len(self.vae.config.block_out_channels) - 1)
        self.pass_size = self.pass_size or max(1, PASS_CELLS // self.latent_shape[1] ** 2)
        self._recomputes: bool = self.network.is_gradient_checkpointing
        self._vae_batch = max(1, VAE_PIXELS // self.image_size**2) * processes.count()
        self._adapters = Adapters(self.network)

    def __repr__(self) -> str:
        return f"<{self.origin.family} model {self.origin.name} on {self.device}, {len(self.edit)} tensors edited>"

    @property
    def latent_shape(self) -> tuple[int, int, int]:
        return self.network.config.out_channels, self.network.config.sample_size, self.network.config.sample_size

    @property
    def blank(self) -> Condition:
        """The one row of guidance's other branch."""
        raise NotImplementedError

    @property
    def parts(self) -> dict[str, nn.Module]:
        """Every network, by the name of its folder."""
        return {"unet": self.network, "vae": self.vae}

    def call(self, network: Callable[..., Any], noisy: Tensor, timesteps: Tensor, condition: Condition) -> Any:
        """One pass, in the network's own arguments."""
        return network(sample=noisy, timestep=timesteps, encoder_hidden_states=condition.tokens).sample

    def with_edit(self, edit: Edit) -> Self:
        """This model with `edit` on top. No weight is copied or changed, so `self` stays as it was."""
        edited = copy.copy(self)
        edited.edit = composed(self.edit, edit)
        return edited

    def unedited(self) -> Self:
        plain = copy.copy(self)
        plain.edit = {}
        return plain

    def layers(self, role: Role) -> list[str]:
        """The names of the denoising network's parameters that have a role."""
        pattern = self.ROLES.get(role)
        names = [
            name for name, _ in self.network.named_parameters() if pattern is not None and re.search(pattern, name)
        ]
        if not names:
            raise InputError(f"{self.origin.name} has no {role} layers, which this method needs")
        return names

    def weights(self, role: Role = "all") -> Weights:
        """A role's tensors as they stand. They are not copies."""
        own = dict(self.network.named_parameters())
        return {name: merged(own[name].detach(), self.edit.get(name)) for name in self.layers(role)}

    def key_values(self) -> Weights:
        """Float32 copies of the matrices that make keys and values from the condition."""
        return {
            name: weight.detach().to(torch.float32, copy=True) for name, weight in self.weights("key-value").items()
        }

    def changed_weights(self, part: str = "unet") -> Weights:
        """One network's edited tensors, merged, for that network's `load_state_dict(..., strict=False)`."""
        named = ((own, edit_name(PREFIXES[part], own), weight) for own, weight in self.parts[part].named_parameters())
        return {own: merged(weight, self.edit[name]) for own, name, weight in named if name in self.edit}

    def all_weights(self) -> Weights:
        """Every network's tensors as they stand, named as in an edit."""
        parts = self.parts.items()
        own = {edit_name(PREFIXES[part], name): each for part, net in parts for name, each in net.named_parameters()}
        return {name: merged(weight, self.edit.get(name)) for name, weight in own.items()}

    def heads(self, matrix: str) -> int:
        """The number of attention heads that a key or value matrix feeds."""
        return int(self.network.get_submodule(matrix.rsplit(".", 2)[0]).heads)

    def passes(self, count: int, rows_each: int = 1) -> list[slice]:
        """Samples that fit in memory together, with their gradients."""
        size = max(1, self.pass_size * processes.count() // rows_each)
        return [slice(start, start + size) for start in range(0, count, size)]

    def add_noise(self, clean: Tensor, noise: Tensor, times: Tensor) -> Tensor:
        signal, sigma = self.schedule.scales(times)
        return signal * clean + sigma * noise

    def bound(self) -> tuple[nn.Module, Weights]:
        """The module that runs under this edit, and the tensors that stand in for its own."""
        return self._adapters.bind({name: value for name, value in self.edit.items() if part_of(name) == "unet"})

    def predict(self, noisy: Tensor, times: Tensor, condition: Condition, alone: bool = False) -> Tensor:
        """With `alone`, every row passes through this process's network, where hooks can see it."""
        network, tensors = self.bound()

        def run(weights: Mapping[str, Tensor], latents: Tensor, own_times: Tensor, *parts: Tensor) -> Tensor:
            own = Condition(dict(zip(condition.parts, parts, strict=True)))
            return self._run(network, weights, latents, own_times, own)

        rows = noisy, times.expand(len(noisy)), *condition.expand(len(noisy)).parts.values()
        return run(tensors, *rows) if alone else processes.shared_out(run, rows, tensors)

    def estimate(self, noisy: Tensor, times: Tensor, condition: Condition) -> Tensor:
        """The clean latents that the network sees in `noisy`, whatever it was trained to predict."""
        return self.schedule.clean(noisy, self.predict(noisy, times, condition), times)

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        parts = (part.to(self.device) / 127.5 - 1 for part in images.split(self._vae_batch))
        means = [processes.shared_out(lambda _, own: self.vae.encode(own).latent_dist.mean, [p], {}) for p in parts]
        return torch.cat(means) * float(self.vae.config.scaling_factor)

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        """An image with any value that is not finite comes out all black, which the audit counts as broken."""
        images = []
        for part in latents.to(self.device).split(self._vae_batch):
            scaled = part / self.vae.config.scaling_factor
            decoded = processes.shared_out(lambda _, own: self.vae.decode(own).sample, [scaled], {})
            finite = decoded.flatten(1).isfinite().all(dim=1)[:, None, None, None]
            if self.strict and not finite.all():
                raise RunError(NOT_FINITE)
            images.append(torch.where(finite, (decoded + 1) * 127.5, 0).clamp(0, 255).round().byte().cpu())
        return torch.cat(images)

    def _run(
        self, network: nn.Module, tensors: Mapping[str, Tensor], noisy: Tensor, times: Tensor, condition: Condition
    ) -> Tensor:
        weights = {name: tensor.to(self.dtype) for name, tensor in tensors.items()}
        edited = partial(_call_with, network, weights)
        inputs = noisy.to(self.dtype), self.schedule.timesteps(times), condition.map(lambda part: part.to(self.dtype))
        with ExitStack() as modes:
            if self.has_bfloat16 and _autocasting.get() and noisy[:, 0].numel() >= AUTOCAST_CELLS:
                modes.enter_context(torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False))
                if torch.is_grad_enabled() and noisy.shape[-1] <= SMALL_SIDE and not self._recomputes:
                    modes.enter_context(sdpa_kernel(SDPBackend.MATH))
            prediction: Tensor = self.call(edited, *inputs)
        return prediction.float()


def _call_with(network: nn.Module, weights: Weights, **inputs: Any) -> Any:
    return torch.func.functional_call(network, weights, (), inputs, tie_weights=False)
