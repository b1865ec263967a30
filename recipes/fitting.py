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


def orthogonalise(updates: Tensor) -> Tensor:
    """Newton-Schulz iteration on a stack of updates. It runs on their small Gram matrices, which is far quicker."""
    matrices = updates.flatten(2)
    tall = matrices.shape[1] > matrices.shape[2]
    wide = (matrices.mT if tall else matrices) / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram = wide @ wide.mT
    total = identity = torch.eye(gram.shape[1], device=gram.device)
    for _ in range(5):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
        total, gram = factor @ total, factor @ gram @ factor
    wide = total @ wide * 0.2 * wide.shape[2] ** 0.5  # the size of an Adam step, so one rate serves both
    return (wide.mT if tall else wide).reshape(updates.shape)


@torch.no_grad()
def muon_step(momenta: dict[Tensor, Tensor], rate: float) -> None:
    """Weights of one shape take their step together."""
    alike: dict[torch.Size, list[Tensor]] = {}
    for weight in (each for each in momenta if each.grad is not None):
        alike.setdefault(weight.shape, []).append(weight)
    for weights in alike.values():
        updates = torch.stack([each.grad.lerp(momenta[each].lerp_(each.grad, 0.07), 0.93) for each in weights])
        for weight, update in zip(weights, orthogonalise(updates), strict=True):
            weight.mul_(1 - 0.05 * rate).sub_(update, alpha=rate)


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
        losses.append(value.detach())
        nn.utils.clip_grad_norm_(trainable, 1.0)
        adam.param_groups[0]["lr"] = step_rate
        adam.step()
        muon_step(momenta, step_rate)
        if step % SAVE_EVERY == 0 or step == steps:
            state = {"network": network.state_dict(), "adam": adam.state_dict(), "done": step}
            torch.save(state | {"momenta": list(momenta.values())}, state_file.with_suffix(".tmp"))
            state_file.with_suffix(".tmp").replace(state_file)
            mean, seconds = sum(losses) / len(losses), time.monotonic() - started
            print(f"{state_file.stem} {step}/{steps}  loss {mean:.4f}  {seconds:.0f} s", flush=True)
            losses.clear()
    network.eval()
