"""Where to run."""

import psutil
import torch

from ..errors import InputError
from ..settings.schema import Hardware


def choose_device(hardware: Hardware) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if hardware.device == "auto":
        return torch.device(next(name for name, present in available.items() if present))
    if not available[hardware.device]:
        raise InputError(f"this machine has no {hardware.device} device that torch can use")
    return torch.device(hardware.device)


def has_bfloat16() -> bool:
    """Whether the CPU has instructions for it."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def memory(device: torch.device) -> int:
    """All of it, not what is free, so that a resumed run makes the same choice."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return int(psutil.virtual_memory().total)


def dtype_of(part: str, hardware: Hardware, device: torch.device) -> torch.dtype:
    """On a GPU the UNet runs in float16, as it is usually served. The other networks stay in float32."""
    half = hardware.precision == "float16" or (hardware.precision == "auto" and device.type != "cpu")
    return torch.float16 if half and part == "unet" else torch.float32
