"""What a job costs: seconds, peak memory, and its passes through the networks."""

import os
import random
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel

from .rows import Row


@contextmanager
def counting() -> Iterator[Counter[str]]:
    """Single samples, by what a pass finds gradients for."""
    passes = Counter[str]()
    forward, encode, decode = UNet2DConditionModel.forward, AutoencoderKL.encode, AutoencoderKL.decode

    def unet(network: Any, *inputs: Any, **named: Any) -> Any:
        output, attention = (
            forward(network, *inputs, **named),
            network.mid_block.attentions[0].transformer_blocks[0].attn2,
        )
        trains = {"all weights": network.conv_in, "cross-attention": attention.to_q, "keys and values": attention.to_k}
        kind = next((kind for kind, layer in trains.items() if layer.weight.requires_grad), "context")
        passes[kind if output[0].requires_grad else "forward"] += len(output[0])
        return output

    def counted(kind: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(network: Any, inputs: torch.Tensor, *more: Any, **named: Any) -> Any:
            passes[kind] += len(inputs)
            return method(network, inputs, *more, **named)

        return call

    with ExitStack() as patches:
        patches.enter_context(patch.object(UNet2DConditionModel, "forward", unet))
        patches.enter_context(patch.object(AutoencoderKL, "encode", counted("encode", encode)))
        patches.enter_context(patch.object(AutoencoderKL, "decode", counted("decode", decode)))
        yield passes


def apart(job: Callable[..., Row | None], *arguments: Any) -> Row:
    """The job's costs in a process of its own, after its imports. What it returns is added, and may replace them."""
    for library in ("TRANSFORMERS", "DIFFUSERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_measured, job, *arguments).result()


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def _measured(job: Callable[..., Row | None], *arguments: Any) -> Row:
    random.seed(0)
    torch.manual_seed(0)
    with counting() as passes:
        started, found = now(), job(*arguments)
        seconds = now() - started
    return {"seconds": seconds, "gigabytes": _peak() / 1e9, "passes": dict(passes)} | (found or {})


def _peak() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    if sys.platform == "linux":  # its ru_maxrss starts at the parent's
        with open("/proc/self/status") as status:  # noqa: PTH123
            return 1024 * next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
