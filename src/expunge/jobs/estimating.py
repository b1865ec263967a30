"""`--dry-run`: a job's passes, priced by timing a few on this device."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import processes
from ..checkpoints.checkpoint import Checkpoint
from ..erasers.esd import trainable
from ..inputs.pictures import read_pictures
from ..inputs.vocabulary import common_terms, listed_terms
from ..models.denoiser import Denoiser, roughly
from ..models.devices import memory
from ..models.text_to_image import TextToImage
from ..settings.schema import Settings
from ..training.loop import Step
from ..training.update import Update
from . import workload
from .briefs import Brief, TextBrief
from .history import History

TIMED_CELLS = 1024  # latent cells in a timed pass on a CPU, where one large picture takes seconds
TRAINING_BYTES = 20  # for each trained number: itself, its start, its gradient and Adam's two moments
STORED_BYTES = 28  # on disk: a snapshot, and the loop's state twice while it is replaced
OVERHEAD = 1.4  # text encoding, judging and the optimiser
LIBRARIES = 500e6  # bytes that torch holds, on any device
LARGEST_STEP = 18  # pictures, at the default settings
WHOLE_UPDATES = ("override", "sfd")


@dataclass(frozen=True)
class Estimate:
    device: str
    seconds: dict[str, tuple[float, float]]  # by stage, the least and the most. A plug-in's erasing is left out.
    memory: int  # bytes on the device, at the peak
    memory_there: int
    disk: int


def estimate(
    original: Checkpoint, brief: Brief, history: History, settings: Settings, method: str | None, audits: bool
) -> Estimate:
    for request in brief.requests if isinstance(brief, TextBrief) else ():
        if request.images:
            read_pictures(request.images, original.picture_size)
    model, medium = brief.load(original, settings), original.medium
    new, every = len(brief.names), len(brief.names) + len(history.brief.names)
    terms, has_judge = listed_terms(original.home) or common_terms(), (original.home / "judge").is_dir()
    checking = workload.preparation(settings, medium, len(terms), has_judge and settings.judge.kind == "auto")
    stages = {"Checking": ((checking, checking), every)}
    if method and (span := workload.erasing(settings, medium, method)):
        stages["Erasing"] = span, new + (method == "override" and every > new)
    if audits:
        stages["Auditing"] = workload.auditing(settings, medium), every
    prices, activations = _measure(model)

    def seconds(work: workload.Work) -> float:
        return OVERHEAD * (
            work.forward * prices.forward + work.trained * prices.trained + work.decoded * prices.decoded
        )

    stored, decoded = original.all_tensors().values(), sum(most.decoded * count for (_, most), count in stages.values())
    rounds = -(-settings.override.max_steps // settings.override.steps) if method == "override" else 1
    disk = (STORED_BYTES + 4 * (rounds - 1)) * _trained(model, settings, method)
    disk += 4 * int(decoded) * torch.Size(model.latent_shape).numel() + bool(method) * sum(t.nbytes for t in stored)

    # The UNet is held in its own precision, and the rest in float32.
    weights = 4 * sum(map(torch.numel, stored)) - sum(4 * w.numel() - w.nbytes for w in model.weights().values())
    tuning = _training_bytes(model, settings, "override" if medium == "text" else None)  # the audit's attacks
    peak = weights * (1 + bool(history.first)) + max(
        _training_bytes(model, settings, method), audits * (weights + tuning)
    )
    return Estimate(
        device=f"{processes.count()} x {model.device.type}" if processes.count() > 1 else model.device.type,
        seconds={
            name: (seconds(least) * count, seconds(most) * count) for name, ((least, most), count) in stages.items()
        },
        memory=int(LIBRARIES + peak + activations * min(model.pass_size // processes.count(), LARGEST_STEP)),
        memory_there=memory(model.device),
        disk=disk,
    )


def _training_bytes(model: Denoiser, settings: Settings, method: str | None) -> int:
    """An update of every layer also holds the merged weights and their gradients."""
    merged = sum(weight.nbytes for weight in model.weights().values()) * (method in WHOLE_UPDATES)
    return TRAINING_BYTES * _trained(model, settings, method) + 2 * merged


def _trained(model: Denoiser, settings: Settings, method: str | None) -> int:
    """How many numbers train."""
    if method in WHOLE_UPDATES:
        copies = 1 + (method == "sfd")
        update = Update.of(model, settings.hardware, copies)
        sizes = (weight.flatten(1).shape for weight in update.originals.values())
        return copies * sum(update.rank * sum(size) if update.rank else size.numel() for size in sizes)
    if method is None or not isinstance(model, TextToImage):
        return 0
    layers = {"esd": settings.esd.layers, "race": settings.esd.layers, "stereo": settings.stereo.layers}
    tensors = model.text_weights() if method == "advunlearn" else trainable(model, layers.get(method, "kv"))
    return sum(map(torch.numel, tensors.values()))


def _measure(model: Denoiser) -> tuple[workload.Work, float]:
    """Seconds a sample for each kind of pass, and the bytes a sample that a backward pass keeps."""
    on_cpu, cells = model.device.type == "cpu", model.latent_shape[1] ** 2
    count = max(1, TIMED_CELLS // cells) * processes.count() if on_cpu else model.pass_size
    noisy, times = Step.seeded(0, "timing").noise(model, count)
    blank = model.blank.expand(count, *model.blank.shape).clone()
    kept: dict[int, int] = {}

    def keep(tensor: Tensor) -> Tensor:
        if tensor.requires_grad:  # else it is a frozen weight
            kept[tensor.data_ptr()] = tensor.nbytes
        return tensor

    def train() -> Tensor:
        kept.clear()
        with roughly(), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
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
    return workload.Work(*map(timed, passes)), 2 * sum(kept.values()) * processes.count() / count
