"""The recipes' resumable training loop: Muon on the matrices, AdamW on the rest."""

import random
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

SAVE_EVERY = 100


def seed_everything(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)


def orthogonalise(update: Tensor) -> Tensor:
    """Newton-Schulz iteration, run on the small Gram matrix because that is far quicker on a CPU."""
    matrix = update.flatten(1)
    tall = len(matrix) > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    gram = wide @ wide.T
    total = identity = torch.eye(len(gram))
    for _ in range(5):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
        total, gram = factor @ total, factor @ gram @ factor
    wide = total @ wide * 0.2 * wide.shape[1] ** 0.5  # the size of an Adam step, so one rate serves both
    return (wide.T if tall else wide).reshape(update.shape)


def fit(network: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float, state_file: Path) -> None:
    """Train `network` for `steps`, going on from `state_file` where that exists."""
    trainable = [p for p in network.parameters() if p.requires_grad]
    momenta = {p: torch.zeros_like(p) for p in trainable if p.ndim > 1 and min(p.shape[:2]) >= 16}
    adam = torch.optim.AdamW([p for p in trainable if p not in momenta], betas=(0.9, 0.98), fused=True)
    done = 0
    if state_file.exists():
        state = torch.load(state_file, weights_only=True)
        network.load_state_dict(state["network"])
        adam.load_state_dict(state["adam"])
        momenta, done = dict(zip(momenta, state["momenta"], strict=True)), state["done"]
    network.train()
    started, losses = time.monotonic(), []
    for step in range(done + 1, steps + 1):
        seed_everything(step)  # a resumed run sees the same batches
        step_rate = rate * min(step / 40, 1, 0.01 + (1 - step / steps) / 0.6)
        network.zero_grad()
        value = loss()
        value.backward()
        losses.append(value.item())
        nn.utils.clip_grad_norm_(trainable, 1.0)
        adam.param_groups[0]["lr"] = step_rate
        adam.step()
        with torch.no_grad():
            for weight, momentum in momenta.items():
                if weight.grad is not None:
                    update = weight.grad.lerp(momentum.lerp_(weight.grad, 0.07), 0.93)
                    weight.mul_(1 - 0.05 * step_rate).sub_(orthogonalise(update), alpha=step_rate)
        if step % SAVE_EVERY == 0 or step == steps:
            state = {"network": network.state_dict(), "adam": adam.state_dict(), "done": step}
            torch.save(state | {"momenta": list(momenta.values())}, state_file.with_suffix(".tmp"))
            state_file.with_suffix(".tmp").replace(state_file)
            mean, seconds = sum(losses) / len(losses), time.monotonic() - started
            print(f"{state_file.stem} {step}/{steps}  loss {mean:.4f}  {seconds:.0f} s", flush=True)
            losses.clear()
    network.eval()
