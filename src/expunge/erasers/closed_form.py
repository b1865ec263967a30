"""The least squares on keys and values that UCE and MACE share. Inputs are rows of the text encoder's output."""

import torch
from torch import Tensor

from ..checkpoints.edit import Weights


def remap(start: Weights, inputs: Tensor, outputs: Weights, kept: Tensor, ridge: float) -> Weights:
    """Each W that minimises ‖inputs Wᵀ - outputs‖² + ‖kept (W - W₀)ᵀ‖² + ridge ‖W - W₀‖²."""
    rows = torch.cat([inputs, kept]).cpu().double()  # MPS has no doubles
    moment = rows.T @ rows + ridge * torch.eye(rows.shape[1])
    spread = (rows[: len(inputs)] @ torch.linalg.pinv(moment, rtol=1e-7, hermitian=True)).float().to(inputs.device)
    return {name: matrix + (outputs[name] - inputs @ matrix.T).T @ spread for name, matrix in start.items()}


def through(matrices: Weights, inputs: Tensor) -> Weights:
    return {name: inputs @ matrix.T for name, matrix in matrices.items()}


def aligned(first: Tensor, first_start: int, second: Tensor, second_start: int) -> tuple[Tensor, Tensor]:
    """Two contexts from the given positions on, cut to the same length."""
    length = min(len(first) - first_start, len(second) - second_start)
    return first[first_start : first_start + length], second[second_start : second_start + length]
