"""`--dry-run`: a job's plan, and its passes, priced by timing a few on this device."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil

import torch
from torch import Tensor

from .. import processes
from ..checkpoints.checkpoint import Checkpoint
from ..erasers import METHODS, find_method
from ..erasers.erasure import Method
from ..evaluation import text as text_evaluation
from ..evaluation import views as view_evaluation
from ..inputs.request import Request
from ..inputs.vocabulary import common_terms, listed_terms
from ..models.denoiser import Denoiser, autocast
from ..models.devices import memory
from ..planning import text as text_planning
from ..planning import views as view_planning
from ..planning.calibration import require_judge
from ..planning.judges import brings_classifier
from ..settings.schema import Settings
from ..training.case import Case
from ..training.cost import Cost, Work
from ..training.loop import Step
from .history import History

TIMED_CELLS = 1024  # latent cells in a timed pass on a CPU, where one large image takes seconds
TRAINING_BYTES = 20  # for each trained number: itself, its start, its gradient and Adam's two moments
STORED_BYTES = 28  # on disk: a snapshot, and the loop's state twice while it is replaced
OVERHEAD = 1.4  # text encoding, judging and the optimiser
LIBRARIES = 500e6  # bytes that torch holds, on any device
LARGEST_STEP = 25  # images, at the default settings


@dataclass(frozen=True)
class Estimate:
    device: str
    seconds: dict[str, tuple[float, float]]  # by stage, the least and the most. A plug-in's erasing is left out.
    memory: int  # bytes on the device, at the peak
    memory_there: int
    disk: int
    choices: dict[str, dict[str, str]] = field(default_factory=dict)  # what planning chose, by concept


def estimate(
    original: Checkpoint,
    request: Request,
    history: History,
    settings: Settings,
    method: str | None,
    audits: bool,
    seed: int,
) -> Estimate:
    """It plans as the run would, and refuses what that would refuse before training."""
    cases = history.planned(request, original, settings, None, seed)
    for case in cases.new if method else ():
        require_judge(case.check, f"cannot erase '{case.concept.name}' from {original.name}")
    model = cases.all[0].studio.model
    eraser = find_method(method, original.family) if method else None
    new, every = len(request.concepts), len(request.concepts) + len(history.request.concepts)
    checking, auditing = _fixed_costs(model, settings)
    stages = {"Checking": (checking, every)}
    if eraser and eraser.cost:  # override trains on one earlier concept a step
        stages["Erasing"] = eraser.cost(settings), new + (method == "override" and every > new)
    if audits:
        stages["Auditing"] = auditing, every
    prices, activations = _measure(model)

    def seconds(work: Work) -> float:
        return OVERHEAD * (
            work.forward * prices.forward + work.trained * prices.trained + work.decoded * prices.decoded
        )

    stored = original.all_tensors().values()
    rounds = ceil(settings.override.max_steps / settings.override.steps) if method == "override" else 1
    latents = sum(cost.most.decoded * count for cost, count in stages.values())
    disk = 4 * int(latents) * torch.Size(model.latent_shape).numel()
    if eraser:
        disk += (STORED_BYTES + 4 * (rounds - 1)) * eraser.trained(model, settings) + sum(
            each.nbytes for each in stored
        )

    # The UNet is held in its own precision, and the rest in float32.
    network = sum(weight.nbytes for weight in model.weights().values())
    weights = network + 4 * (sum(map(torch.numel, stored)) - sum(map(torch.numel, model.weights().values())))
    # The audit loads a second UNet, and its fine-tuning trains as override does.
    tuning = _training_bytes(model, settings, METHODS["text"]["override"]) if original.medium == "text" else 0
    training = max(_training_bytes(model, settings, eraser) if eraser else 0, network + tuning if audits else 0)
    rows = min(model.pass_size, LARGEST_STEP)
    return Estimate(
        device=f"{processes.count()} x {model.device.type}" if processes.count() > 1 else model.device.type,
        seconds={name: (seconds(c.least) * count, seconds(c.most) * count) for name, (c, count) in stages.items()},
        memory=int(LIBRARIES + weights * (2 if history.first else 1) + training + activations * rows),
        memory_there=memory(model.device),
        disk=disk,
        choices={case.concept.name: _choices(case) for case in cases.all if isinstance(case, Case)},
    )


def _choices(case: Case) -> dict[str, str]:
    return case.concept.choices() | {"Judges (--judge.kind, --judge.second)": "; ".join(j.name for j in case.judges)}


def _fixed_costs(model: Denoiser, settings: Settings) -> tuple[Cost, Cost]:
    """Of checking one concept, and of auditing it."""
    if model.origin.family == "zero123":
        return Cost(view_planning.work(settings)), view_evaluation.cost(settings)
    home = model.origin.home
    terms = (listed_terms(home) if home else []) or common_terms()
    return Cost(
        text_planning.work(settings, len(terms), brings_classifier(home, settings.judge))
    ), text_evaluation.cost(settings)


def _training_bytes(model: Denoiser, settings: Settings, method: Method) -> int:
    """Whole weights that train are also held merged, with their gradients, in the model's precision."""
    return (TRAINING_BYTES + 2 * model.dtype.itemsize) * method.trained(model, settings)


def _measure(model: Denoiser) -> tuple[Work, float]:
    """Seconds a sample for each kind of pass, and the bytes a sample that a backward pass keeps."""
    on_cpu, cells = model.device.type == "cpu", model.latent_shape[1] ** 2
    count = (max(1, TIMED_CELLS // cells) if on_cpu else model.pass_size) * processes.count()
    noisy, times = Step.seeded(0, "timing").noise(model, count)
    blank = model.blank
    kept: dict[int, int] = {}

    def keep(tensor: Tensor) -> Tensor:
        if tensor.requires_grad:  # else it is a frozen weight
            kept[tensor.data_ptr()] = tensor.nbytes
        return tensor

    def train() -> Tensor:
        kept.clear()
        with autocast(), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            loss = model.predict(noisy.clone().requires_grad_(), times, blank).square().mean()
        loss.backward()
        return loss

    def timed(work: Callable[[], Tensor]) -> float:
        for _ in range(1 if on_cpu and cells > TIMED_CELLS else 3):  # the first passes choose kernels
            started = time.perf_counter()
            work().sum().item()
        return (time.perf_counter() - started) / count

    passes = lambda: model.predict(noisy, times, blank), train, lambda: model.decode(noisy)
    # Weights' gradients need about as much again as the input's.
    return Work(*map(timed, passes)), 2 * sum(kept.values()) * processes.count() / count
