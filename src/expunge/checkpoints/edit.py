"""An eraser's result: new values for some of a model's tensors."""

import torch
from torch import Tensor

from ..errors import RunError

# By diffusers names. Those outside the UNet begin with their part's prefix.
Edit = dict[str, Tensor]
PREFIXES = {"unet": ""} | {
    part: f"{part}." for part in ("text_encoder", "text_encoder_2", "vae", "image_encoder", "projection")
}
TEXT = PREFIXES["text_encoder"], PREFIXES["text_encoder_2"]


def edit_name(prefix: str, name: str) -> str:
    """Files and versions of transformers differ on whether a text encoder's names start with `text_model`."""
    return prefix + name.removeprefix("text_model.")


def part_of(name: str) -> str:
    return head if (head := name.partition(".")[0]) in PREFIXES else "unet"


def stored_as(old: Tensor, new: Tensor, name: str) -> Tensor:
    """`new` in the precision of `old`."""
    rounded = new.detach().to("cpu", old.dtype).contiguous()
    if not rounded.float().isfinite().all():
        raise RunError(f"the edit made {name} non-finite, so no model was saved; lower the learning rate")
    return rounded


def is_fp8(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.itemsize == 1


def widened(tensors: Edit) -> Edit:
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


def differences(before: Edit, after: Edit) -> Edit:
    """The tensors of `after` whose values are new."""
    shared = (name for name in after if name in before and before[name].is_floating_point())
    return {
        name: after[name]
        for name in shared
        if after[name].is_floating_point() and not same_values(before[name], after[name])
    }
