"""A trainable change to a network's matrices and kernels: whole, or of low rank where memory is short."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..checkpoints.edit import Edit, LowRank, Weights, merged
from ..models.denoiser import Denoiser, Role
from ..models.devices import memory
from ..settings.schema import Hardware
from .loop import Tensors

GROUP = "update"
# For each parameter: the update, its start, its gradient and Adam's two moments in float32; the weights and
# the merged weights; and half as much again for activations.
BYTES_TO_TRAIN = 40


@dataclass(frozen=True)
class Update:
    """Its tensors are in units of each weight's own spread, so one learning rate suits every layer and model."""

    originals: Weights
    spreads: dict[str, float]
    rank: int | None
    as_lora: bool = False
    merges: bool = False  # whether factors are multiplied out for a pass, which is faster where memory allows

    @classmethod
    def of(cls, model: Denoiser, hardware: Hardware, copies: int = 1, role: Role = "all") -> "Update":
        """`copies` of it are to train at once."""
        originals = _matrices(model, role)
        spreads = {name: weight.float().square().mean().sqrt().item() for name, weight in originals.items()}
        fits = copies * BYTES_TO_TRAIN * sum(weight.numel() for weight in originals.values()) <= memory(model.device)
        whole = hardware.update == "whole" or (hardware.update == "auto" and fits)
        return cls(originals, spreads, None if whole else hardware.rank, merges=fits)

    @classmethod
    def lora(cls, model: Denoiser, role: Role, rank: int) -> "Update":
        """A LoRA as methods publish it: in absolute units, with alpha equal to the rank."""
        originals = _matrices(model, role)
        return cls(originals, dict.fromkeys(originals, 1.0), rank, as_lora=True)

    @property
    def size(self) -> int:
        """How many numbers train."""
        shapes = (weight.flatten(1).shape for weight in self.originals.values())
        return sum(self.rank * sum(shape) if self.rank else shape.numel() for shape in shapes)

    def start(self) -> Tensors:
        """No change yet."""
        tensors, generator = {}, torch.Generator().manual_seed(0)
        for name, weight in self.originals.items():
            rows, columns = weight.flatten(1).shape
            tensors[f"{GROUP}:{name}"] = torch.zeros(rows, self.rank or columns, device=weight.device)
            if self.rank:
                down = torch.randn(self.rank, columns, generator=generator)
                down /= (3 * columns if self.as_lora else self.rank) ** 0.5
                tensors[f"{GROUP}:{name} down"] = down.to(weight.device)
        return tensors

    def edit(self, tensors: Tensors, dtype: torch.dtype | None = None) -> Edit:
        """For a pass of the model or, with a `dtype` for whole weights, to be kept."""

        def value(name: str, weight: Tensor) -> Tensor | LowRank:
            change, spread = tensors[f"{GROUP}:{name}"], self.spreads[name]
            if self.rank:
                factors = LowRank(spread * change, tensors[f"{GROUP}:{name} down"])
                return merged(weight, factors).to(weight.dtype) if self.merges and dtype is None else factors
            return torch.add(weight, change.view_as(weight), alpha=spread).to(dtype or weight.dtype)

        return {name: value(name, weight) for name, weight in self.originals.items()}

    def scaled(self, tensors: Tensors, factor: float) -> Tensors:
        return tensors | {f"{GROUP}:{name}": tensors[f"{GROUP}:{name}"] * factor for name in self.originals}


def _matrices(model: Denoiser, role: Role) -> Weights:
    return {name: weight for name, weight in model.weights(role).items() if weight.ndim > 1}
