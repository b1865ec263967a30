"""The one optimisation loop: mixed precision, progress, seeds and resuming."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..errors import RunError
from ..models.denoiser import Denoiser, autocast
from ..progress import track
from ..seeds import seed_for
from .cache import Cache, Stage

SAVE_SECONDS = 60.0
SAVE_SHARE = 0.05  # of the time, at most: the state of a whole large model takes long to write
ADVICE = "try a lower learning rate, or --hardware.precision float32"
type Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Step:
    """One step's number and its randomness, which does not depend on the steps before it."""

    index: int
    generator: torch.Generator

    @classmethod
    def seeded(cls, seed: int, stream: str, index: int = 0) -> "Step":
        return cls(index, torch.Generator().manual_seed(seed_for(seed, stream, index)))

    def choose(self, options: int, count: int) -> list[int]:
        return torch.randint(options, (count,), generator=self.generator).tolist()

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * torch.rand((), generator=self.generator).item()

    def noise(self, model: Denoiser, count: int, focus: float = 0.0) -> tuple[Tensor, Tensor]:
        """Noise and stratified times. `focus` shifts them toward heavy noise; 0 is uniform."""
        strata = torch.randperm(count, generator=self.generator) + torch.rand(count, generator=self.generator)
        times = (strata / count) ** (1 / (1 + focus))
        noise = torch.randn(count, *model.latent_shape, generator=self.generator)
        quick = model.device.type == "cuda"
        return noise.to(model.device, non_blocking=quick), times.to(model.device, non_blocking=quick)


# A loss may come in terms. Each is backpropagated before the next is computed, which bounds the memory.
type Loss = Callable[[Tensors, Step], Tensor | Iterable[Tensor]]
# One for all, or a function from the step to that of each group. A tensor called "group:name" is in that group.
type LearningRate = float | Callable[[int], Mapping[str, float]]


def annealed(index: int, steps: int) -> float:
    """1 for the first half of the steps, then down to 0."""
    return min(1, 2 * (1 - index / steps))


class Training:
    """Adam on float32 copies of `start`. `notes` is what the loss remembers, and is saved and restored with them."""

    def __init__(
        self,
        model: Denoiser,
        start: Tensors,
        loss: Loss,
        steps: int,
        learning_rate: LearningRate,
        cache: Cache,
        stage: Stage,
        *,
        anneal: bool = False,
        notes: dict[str, Any] | None = None,
        momentum: float = 0.9,
        clip: float = 0.0,
    ) -> None:
        self.loss, self.steps, self.learning_rate, self.anneal, self.clip = loss, steps, learning_rate, anneal, clip
        self.cache, self.stage, self.unfinished = cache, stage, stage.child("unfinished")
        self.resumable = cache.folder is not None
        self.notes = {} if notes is None else notes
        self.tensors = {name: value.detach().float().clone().requires_grad_() for name, value in start.items()}
        groups: dict[str, list[Tensor]] = {}
        for name, tensor in self.tensors.items():
            groups.setdefault(name.rpartition(":")[0], []).append(tensor)
        named = [{"params": group, "name": name} for name, group in groups.items()]
        self.adam = torch.optim.Adam(named, betas=(momentum, 0.999), fused=True)
        self.scaler = torch.amp.GradScaler(model.device.type, enabled=model.dtype == torch.float16)
        self.done = 0

    def stops(self, snapshots: Iterable[int] = ()) -> Iterator[tuple[int, Tensors]]:
        """The tensors after each of `snapshots` and after the last step. Training goes only as far as is asked for."""
        for stop in sorted({*snapshots, self.steps}):
            snapshot = self.stage.child(f"step-{stop}")
            if (reached := self.cache.load(snapshot)) is None:
                self._resume()
                reached = {"tensors": self.advance(stop), "notes": self.notes}
                if self.resumable:
                    self.cache.save(snapshot, reached)
            self.notes.update(reached["notes"])
            if stop == self.steps:
                self.cache.forget(self.unfinished)
            yield stop, reached["tensors"]

    def finish(self) -> Tensors:
        return next(self.stops())[1]

    def advance(self, stop: int, resumable: bool = True) -> Tensors:
        save_at = time.monotonic() + SAVE_SECONDS
        for index in track(range(self.done, stop), self.stage.label):
            self._step(Step.seeded(self.cache.seed, self.stage.id, index))
            if resumable and self.resumable and (began := time.monotonic()) > save_at:
                optimiser = {"adam": self.adam.state_dict(), "scaler": self.scaler.state_dict()}
                state = {"done": self.done, "tensors": self.tensors, "notes": self.notes}
                self.cache.save(self.unfinished, state | optimiser)
                save_at = time.monotonic() + max(SAVE_SECONDS, (time.monotonic() - began) / SAVE_SHARE)
        return {name: tensor.detach().clone() for name, tensor in self.tensors.items()}

    @torch.enable_grad()
    @autocast()
    def _step(self, step: Step) -> None:
        factor = annealed(step.index, self.steps) if self.anneal else 1
        for group in self.adam.param_groups:
            rate = self.learning_rate(step.index)[group["name"]] if callable(self.learning_rate) else self.learning_rate
            group["lr"] = rate * factor
        terms, values = self.loss(self.tensors, step), []
        for term in [terms] if isinstance(terms, Tensor) else terms:
            torch.autograd.backward(self.scaler.scale(term))
            values.append(term.detach())
        if not torch.stack(values).isfinite().all():  # once a step, since it makes a GPU wait
            raise RunError(f"{self.stage.label}: the loss is not finite at step {step.index + 1}; {ADVICE}")
        if self.clip:
            self.scaler.unscale_(self.adam)
            torch.nn.utils.clip_grad_norm_(self.tensors.values(), self.clip)
        self.scaler.step(self.adam)
        self.scaler.update()
        self.adam.zero_grad()
        self.done += 1

    @torch.no_grad()
    def _resume(self) -> None:
        if not self.done and (state := self.cache.load(self.unfinished)):
            for name, tensor in self.tensors.items():
                tensor.copy_(state["tensors"][name])
            self.adam.load_state_dict(state["adam"])
            self.scaler.load_state_dict(state["scaler"])
            self.notes.update(state["notes"])
            self.done = state["done"]
