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


def differences(before: Edit, after: Edit) -> Edit:
    """The tensors of `after` whose values are new. A copy in lower precision has none."""

    def same(old: Tensor, new: Tensor) -> bool:
        if old.dtype != new.dtype:
            coarser = max(old.dtype, new.dtype, key=lambda dtype: torch.finfo(dtype).eps)
            old, new = old.to(coarser), new.to(coarser)
        return torch.equal(old, new)

    shared = (name for name in after if name in before and after[name].is_floating_point())
    return {name: after[name] for name in shared if not same(before[name], after[name])}
