"""Single-file checkpoints of the true architectures, with random weights."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from expunge.checkpoints.checkpoint import NETWORKS, Checkpoint
from expunge.checkpoints.networks import shapes
from expunge.checkpoints.original_names import places
from expunge.checkpoints.recognising import standard_configs
from expunge.checkpoints.single_file import SingleFile
from expunge.settings.schema import Family

POOL = 2**26  # random numbers that all tensors share, since drawing billions takes a minute


def as_single_file(checkpoint: Checkpoint, tensors: Callable[[str], dict[str, Tensor]]) -> dict[str, Tensor]:
    """Each network's tensors under the original code's names."""
    stored, thirds = {}, dict[str, dict[int, Tensor]]()
    for part in NETWORKS[checkpoint.family]:
        for name, tensor in tensors(part).items():
            if (place := places(checkpoint, part, name)[0]).third is not None:
                thirds.setdefault(place.key, {})[place.third] = tensor
            elif part == "vae" and tensor.ndim == 2:
                stored[place.key] = tensor[..., None, None]
            else:
                stored[place.key] = tensor.T.contiguous() if place.transposed else tensor
    return stored | {key: torch.cat([parts[index] for index in range(3)]) for key, parts in thirds.items()}


def standard(family: Family, file: Path = Path("model.safetensors")) -> SingleFile:
    """It need not exist."""
    names = {"name": family, "path": file, "files": (file.name,), "home": file.with_suffix(".config")}
    return SingleFile(
        **names, family=family, configs=standard_configs(family), prediction_type="", prediction_source=""
    )


def write_random(family: Family, file: Path, predicts: str = "epsilon") -> Path:
    """In half precision, as such files usually are."""
    checkpoint, generator = standard(family, file), torch.Generator().manual_seed(0)
    pool = torch.randn(2 * POOL, generator=generator)

    def random(name: str, shape: torch.Size) -> Tensor:
        if len(shape) == 1:
            return torch.full(shape, float(name.endswith("weight"))).half()
        start = int(torch.randint(POOL, (), generator=generator))
        return (pool[start : start + shape.numel()] * 0.5 / shape[1:].numel() ** 0.5).half().view(shape)

    stored = as_single_file(checkpoint, lambda part: {n: random(n, s) for n, s in shapes(checkpoint, part).items()})
    save_file(stored, file, {"modelspec.prediction_type": predicts})
    return file
