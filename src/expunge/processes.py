"""Several processes under `accelerate launch`. All run the same code on the same numbers, and share out the rows of
each large pass. Only the leader writes.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor

PATIENCE = timedelta(hours=1)  # the others wait while the leader writes a model


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def leads() -> bool:
    return not dist.is_initialized() or dist.get_rank() == 0


def take_own_gpu() -> None:
    if torch.cuda.is_available() and "LOCAL_RANK" in os.environ:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())


@contextmanager
def together() -> Iterator[None]:
    """Join the other processes, if a launcher started any."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or dist.is_initialized():
        yield
        return
    take_own_gpu()
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=PATIENCE)
    try:
        yield
    finally:
        dist.destroy_process_group()


def by_leader[T](work: Callable[[], T]) -> T:
    """Every process gets the leader's result, or its error."""
    if count() == 1:
        return work()
    outcome: list[Any] = [None, None]
    if leads():
        try:
            outcome[0] = work()
        except Exception as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome, device=torch.device("cpu"))
    if outcome[1] is not None:
        raise outcome[1]
    return cast(T, outcome[0])


def wait_for_all() -> None:
    if count() > 1:
        dist.all_reduce(torch.zeros(1))


def shared_out(work: Callable[..., Tensor], rows: Sequence[Tensor], weights: Mapping[str, Tensor]) -> Tensor:
    """`work(weights, *rows)`, each process taking some rows. All get the whole result, and the whole gradients."""
    if count() == 1:
        return work(weights, *rows)
    total, inputs = len(rows[0]), [*rows, *weights.values()]
    if trained := [index for index, each in enumerate(inputs) if each.requires_grad]:
        summed = _SummedGradients.apply(*(inputs[index] for index in trained))
        for index, each in zip(trained, summed, strict=True):
            inputs[index] = each
    start, stop = (-(-total * rank // count()) for rank in (dist.get_rank(), dist.get_rank() + 1))
    # A process with no rows still makes a pass, so that its backward pass meets the others'.
    own = slice(start, stop) if start < stop else slice(1)
    result = work(dict(zip(weights, inputs[len(rows) :], strict=True)), *(each[own] for each in inputs[: len(rows)]))
    joined: Tensor = _Joined.apply(result[: stop - start], start, total)
    return joined


class _SummedGradients(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(each.view_as(each) for each in tensors)

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        summed = tuple(each.clone(memory_format=torch.contiguous_format) for each in gradients)
        for pending in [dist.all_reduce(each, async_op=True) for each in summed]:
            pending.wait()
        return summed


class _Joined(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, part: Tensor, start: int, total: int) -> Tensor:
        context.rows = slice(start, start + len(part))
        whole = part.new_zeros(total, *part.shape[1:])
        whole[context.rows] = part
        dist.all_reduce(whole)
        return whole

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient[context.rows], None, None
