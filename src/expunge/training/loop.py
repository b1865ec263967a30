"""The one optimisation loop: mixed precision, progress, seeds and resuming."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import RunError
from ..models.denoiser import Denoiser
from ..progress import track
from ..seeds import seed_for
from .workspace import Workspace

SAVE_SECONDS = 60.0
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Step:
    """One step's number and its randomness, which does not depend on the steps before it."""

    index: int
    generator: torch.Generator

    def choose(self, options: int, count: int) -> list[int]:
        return torch.randint(options, (count,), generator=self.generator).tolist()

    def noise(self, model: Denoiser, count: int, focus: float = 0.0) -> tuple[Tensor, Tensor]:
        """Noise and stratified timesteps. `focus` shifts them toward heavy noise; 0 is uniform."""
        strata = torch.randperm(count, generator=self.generator) + torch.rand(count, generator=self.generator)
        times = ((strata / count) ** (1 / (1 + focus)) * model.timesteps).long().clamp(max=model.timesteps - 1)
        noise = torch.randn(count, *model.latent_shape, generator=self.generator)
        return noise.to(model.device), times.to(model.device)


def optimise(
    model: Denoiser,
    start: Tensors,
    loss: Callable[[Tensors, Step], Tensor],
    *,
    steps: int,
    rate: float,
    workspace: Workspace,
    stage: str,
    anneal: bool = False,
    snapshots: tuple[int, ...] = (),
) -> dict[int, Tensors]:
    """Minimise `loss` with Adam over float32 copies of `start`.

    Returns the tensors after the last step, and after each step in `snapshots`, by step number.
    """
    unfinished = f"{stage} (unfinished)"

    def train() -> dict[int, Tensors]:
        state = workspace.load(unfinished) or {"done": 0, "tensors": start, "kept": {}}
        tensors = {name: value.detach().float().clone().requires_grad_() for name, value in state["tensors"].items()}
        adam = torch.optim.Adam(tensors.values(), lr=rate)
        scaler = torch.amp.GradScaler(model.device.type, enabled=model.dtype == torch.float16)
        if state["done"]:
            adam.load_state_dict(state["adam"])
            scaler.load_state_dict(state["scaler"])
        kept: dict[int, Tensors] = state["kept"]
        saved_at = time.monotonic()
        for index in track(range(state["done"], steps), stage):
            adam.param_groups[0]["lr"] = rate * (min(1, 2 * (1 - index / steps)) if anneal else 1)
            adam.zero_grad()
            step = Step(index, torch.Generator().manual_seed(seed_for(workspace.seed, stage, index)))
            value = loss(tensors, step)
            if not value.isfinite():
                raise RunError(f"{stage}: the loss is not finite at step {index + 1}")
            torch.autograd.backward(scaler.scale(value))
            scaler.step(adam)
            scaler.update()
            if (done := index + 1) in (*snapshots, steps):
                kept[done] = {name: tensor.detach().clone() for name, tensor in tensors.items()}
            if time.monotonic() - saved_at > SAVE_SECONDS:
                optimiser = {"adam": adam.state_dict(), "scaler": scaler.state_dict()}
                workspace.save(unfinished, {"done": done, "tensors": tensors, "kept": kept, **optimiser})
                saved_at = time.monotonic()
        return kept

    with torch.enable_grad():
        result = workspace.keep(stage, train)
    workspace.forget(unfinished)
    return result
