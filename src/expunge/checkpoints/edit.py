"""An eraser's result: new values, or low-rank changes, for some of a model's tensors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..errors import RunError


@dataclass(frozen=True)
class LowRank:
    """Adds `up @ down` to a weight as it stands. A kernel counts as a matrix with a row for each output channel."""

    up: Tensor
    down: Tensor
    base: Tensor | None = None  # a new value for the weight, from an edit underneath


# Both are by diffusers names. Those outside the denoising network begin with their part's prefix.
type Weights = dict[str, Tensor]
type Edit = Mapping[str, Tensor | LowRank]
PREFIXES = {"unet": ""} | {
    part: f"{part}." for part in ("text_encoder", "text_encoder_2", "vae", "image_encoder", "projection")
}


def edit_name(prefix: str, name: str) -> str:
    """Files and versions of transformers differ on whether a text encoder's names start with `text_model`."""
    return prefix + name.removeprefix("text_model.")


def part_of(name: str) -> str:
    return head if (head := name.partition(".")[0]) in PREFIXES else "unet"


def composed(first: Edit, second: Edit) -> Edit:
    """`second` on top of `first`. Factors stay factors."""
    edit = {**first, **second}
    for name in first.keys() & second.keys():
        under, over = first[name], second[name]
        if not isinstance(over, LowRank) or over.base is not None:
            continue
        if isinstance(under, LowRank):
            edit[name] = LowRank(torch.cat([under.up, over.up], dim=1), torch.cat([under.down, over.down]), under.base)
        else:
            edit[name] = replace(over, base=under)
    return edit


def merged(weight: Tensor, value: Tensor | LowRank | None) -> Tensor:
    """A weight under its entry in an edit."""
    if not isinstance(value, LowRank):
        return weight if value is None else value
    base = weight if value.base is None else value.base
    return base.float() + (value.up @ value.down).to(base.device).view_as(base)


def stored_as(old: Tensor, value: Tensor | LowRank, name: str) -> Tensor:
    """The new value of `old`, in its precision."""
    rounded = merged(old, value).detach().to("cpu", old.dtype).contiguous()
    if not rounded.float().isfinite().all():
        raise RunError(f"the edit made {name} non-finite, so no model was saved; lower the learning rate")
    return rounded


def is_fp8(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.itemsize == 1


def widened(tensors: Weights) -> Weights:
    """With float16 for fp8, whose steps are so coarse that they round an edit away.

    Unedited tensors change too, since some loaders cast a whole model to its commonest precision.
    """
    return {name: tensor.half() if is_fp8(tensor) else tensor for name, tensor in tensors.items()}


def same_values(old: Tensor, new: Tensor) -> bool:
    """A copy in lower precision has the same values. An edit of fp8 weights has not, though it may round to them."""
    if old.shape != new.shape:
        return False
    if old.dtype != new.dtype and not is_fp8(old):
        coarser = max(old.dtype, new.dtype, key=lambda dtype: torch.finfo(dtype).eps)
        old, new = old.to(coarser), new.to(coarser)
    if is_fp8(old):
        old, new = old.float(), new.float()
    return torch.equal(old, new) or bool(((old == new) | (old.isnan() & new.isnan())).all())


def differences(before: Weights, after: Weights) -> Weights:
    """The tensors of `after` whose values are new."""
    return {name: after[name] for name in _changed(before, after)}


def same_weights(before: Weights, after: Weights) -> bool:
    return not any(_changed(before, after))


def _changed(before: Weights, after: Weights) -> Iterator[str]:
    shared = (name for name in after if name in before)
    floating = (name for name in shared if before[name].is_floating_point() and after[name].is_floating_point())
    return (name for name in floating if not same_values(before[name], after[name]))
