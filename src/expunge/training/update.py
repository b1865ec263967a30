"""A change to all of a network's matrices and kernels: whole, or of low rank where memory is short."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..checkpoints.edit import Edit
from ..models.denoiser import Denoiser
from ..models.devices import memory
from ..settings.schema import Hardware
from .loop import Tensors

GROUP = "update"
# For each parameter: the update, its start, its gradient and Adam's two moments in float32; the weights and
# the merged weights; and half as much again for activations.
BYTES_TO_TRAIN = 40


@dataclass(frozen=True)
class Update:
    """Its tensors are in units of each weight's own spread, so one rate suits every layer and model."""

    model: Denoiser
    originals: Edit
    spreads: dict[str, float]
    rank: int | None
    as_lora: bool = False

    @classmethod
    def of(cls, model: Denoiser, hardware: Hardware, copies: int = 1) -> "Update":
        """`copies` of it are to train at once."""
        originals = {name: weight for name, weight in model.weights().items() if weight.ndim > 1}
        spreads = {name: weight.float().square().mean().sqrt().item() for name, weight in originals.items()}
        fits = copies * BYTES_TO_TRAIN * sum(weight.numel() for weight in originals.values()) <= memory(model.device)
        whole = hardware.update == "whole" or (hardware.update == "auto" and fits)
        return cls(model, originals, spreads, None if whole else hardware.rank)

    @classmethod
    def lora(cls, model: Denoiser, chosen: Callable[[str], bool], rank: int) -> "Update":
        """A LoRA as methods publish it: in absolute units, with alpha equal to the rank."""
        originals = {name: weight for name, weight in model.weights().items() if weight.ndim > 1 and chosen(name)}
        return cls(model, originals, dict.fromkeys(originals, 1.0), rank, as_lora=True)

    def start(self) -> Tensors:
        """No change yet."""
        tensors, generator = {}, torch.Generator().manual_seed(0)
        for name, weight in self.originals.items():
            rows, columns = weight.flatten(1).shape
            tensors[f"{GROUP}:{name}"] = torch.zeros(rows, self.rank or columns, device=weight.device)
            if self.rank:
                basis = torch.randn(self.rank, columns, generator=generator)
                basis /= (3 * columns if self.as_lora else self.rank) ** 0.5
                tensors[f"{GROUP}:{name} basis"] = basis.to(weight.device)
        return tensors

    def merged(self, tensors: Tensors, dtype: torch.dtype | None = None) -> Edit:
        """The changed weights, in the precision that the model runs in unless another is asked for."""

        def merge(name: str, weight: Tensor) -> Tensor:
            change = tensors[f"{GROUP}:{name}"]
            if self.rank:
                change = change @ tensors[f"{GROUP}:{name} basis"]
            return torch.add(weight, change.view_as(weight), alpha=self.spreads[name]).to(dtype or weight.dtype)

        return {name: merge(name, weight) for name, weight in self.originals.items()}

    def shrunk(self, tensors: Tensors, factor: float) -> Tensors:
        return tensors | {f"{GROUP}:{name}": tensors[f"{GROUP}:{name}"] * factor for name in self.originals}
