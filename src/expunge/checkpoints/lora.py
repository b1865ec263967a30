"""LoRA files: reading those of kohya, diffusers and peft, and writing kohya's."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError, first_line
from .checkpoint import Checkpoint
from .edit import PREFIXES, Weights, part_of
from .original_names import unet_name
from .tensor_files import read_metadata

Adapter = dict[str, Tensor]  # one weight's tensors, by role
ROLES = {
    "down": r"[._](?:lora_down|lora_A|lora\.down|lora_linear_layer\.down)(?:\.default)?\.weight",
    "up": r"[._](?:lora_up|lora_B|lora\.up|lora_linear_layer\.up)(?:\.default)?\.weight",
    "alpha": r"\.alpha",
    "diff": r"\.diff",
}
OVERSAMPLING, POWER_STEPS = 16, 4


@dataclass(frozen=True)
class Alpha:
    """peft keeps the scale outside the tensors."""

    value: float | None = None
    power: float = 1.0  # of the rank that it is divided by


def split(name: str, stored: Weights) -> tuple[dict[str, Adapter], Weights]:
    """The adapters, by the weight that each changes, and all other tensors."""
    adapters, others = dict[str, Adapter](), dict[str, Tensor]()
    for key, tensor in stored.items():
        for role, ending in ROLES.items():
            if found := re.fullmatch(f"(.*){ending}", key):
                module = re.sub(r"\.to_out$", ".to_out.0", found[1].replace(".processor.", "."))  # diffusers of 2023
                adapters.setdefault(f"{module}.weight", {})[role] = tensor
                break
        else:
            others[key] = tensor
    for key, adapter in adapters.items():
        if adapter.keys() - {"alpha"} not in ({"down", "up"}, {"diff"}):
            raise InputError(f"{name} is not a plain LoRA: {key} has only {' and '.join(adapter)}")
    return adapters, others


def stated_alpha(file: Path) -> Alpha:
    beside = file.with_name("adapter_config.json")
    try:
        text = beside.read_bytes() if beside.exists() else read_metadata(file).get("lora_adapter_metadata", "{}")
        stated = [(key.rpartition(".")[2], value) for key, value in json.loads(text).items() if value]
    except (ValueError, AttributeError) as error:
        raise InputError(f"cannot read the adapter settings of {file}: {first_line(error)}") from error
    alphas, settings = {value for key, value in stated if key == "lora_alpha"}, dict(stated)
    if len(alphas) > 1 or "alpha_pattern" in settings:
        raise InputError(f"{file} has several alphas; merge it into the model, and audit that")
    return Alpha(settings.get("lora_alpha"), 0.5 if "use_rslora" in settings else 1.0)


def change(adapter: Adapter, stated: Alpha, shape: torch.Size, what: str) -> Tensor:
    down = adapter.get("down", adapter.get("diff"))
    assert down is not None
    up = adapter.get("up", torch.eye(len(down))).flatten(1)
    if (len(up), up.shape[1], down[0].numel()) != (shape[0], len(down), shape[1:].numel()):
        raise InputError(f"{what} is for another model: it does not have shape {list(shape)}")
    alpha = adapter["alpha"].item() if "alpha" in adapter else stated.value
    scale = 1.0 if alpha is None or "diff" in adapter else alpha / len(down) ** stated.power
    return scale * (up.float() @ down.float().reshape(len(down), -1)).view(shape)


def approximate(original: Checkpoint, new: Weights, rank: int) -> tuple[Weights, float]:
    """The nearest kohya LoRA to the change, and the share of the change that it misses, by Frobenius norm."""
    old, tensors, missed, total = original.all_tensors(), dict[str, Tensor](), 0.0, 0.0
    for name, weight in new.items():
        left = weight.float() - old[name].float()
        total += left.square().sum().item()
        if left.ndim > 1 and "embeddings." not in name:
            module, (up, down) = _kohya_name(original, name), _factors(left.flatten(1), rank)
            tensors[f"{module}.lora_up.weight"] = up.view(*up.shape, *[1] * (left.ndim - 2))
            tensors[f"{module}.lora_down.weight"] = down.view(len(down), *left.shape[1:])
            tensors[f"{module}.alpha"] = torch.tensor(float(len(down)))
            left -= (up.float() @ down.float()).view_as(left)
        missed += left.square().sum().item()
    return tensors, (missed / total) ** 0.5 if total else 0.0


def _factors(matrix: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        left, sizes, right = torch.svd_lowrank(matrix, min(rank + OVERSAMPLING, *matrix.shape), POWER_STEPS)
    roots = sizes[:rank].sqrt()
    return (left[:, :rank] * roots).half().contiguous(), (right[:, :rank] * roots).T.half().contiguous()


def _kohya_name(original: Checkpoint, name: str) -> str:
    part, xl = part_of(name), original.family == "sdxl"
    own = name.removeprefix(PREFIXES[part])
    if part == "unet":
        path = f"unet.{unet_name(original, own) if xl else own}"
    else:
        encoder = "te2" if part == "text_encoder_2" else "te1" if xl else "te"
        path = f"{encoder}.{own}" if own.startswith("text_projection") else f"{encoder}.text_model.{own}"
    return f"lora_{path.removesuffix('.weight').replace('.', '_')}"
