"""An erasure as a small file, to go on top of the model that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ..checkpoints import lora
from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.edit import differences
from ..checkpoints.tensor_files import read_metadata, write_safetensors
from ..errors import InputError
from ..files import atomically
from ..records import ledger

Form = Literal["lora", "partial"]
MAX_RANK = 1024
ERROR_KEY = "expunge.approximation_error"


@dataclass(frozen=True)
class Export:
    file: Path
    error: float  # the share of the change in the weights that it misses, by Frobenius norm


def check_exports(forms: Sequence[Form], rank: int) -> None:
    if unknown := next((form for form in forms if form not in get_args(Form)), None):
        raise InputError(f"an export is {' or '.join(get_args(Form))}, not {unknown!r}")
    if not 1 <= rank <= MAX_RANK:
        raise InputError(f"a LoRA's rank must lie between 1 and {MAX_RANK}, not {rank}")


def write_export(form: Form, rank: int, original: Checkpoint, erased: Checkpoint, folder: Path) -> Export:
    file = folder / (f"lora-rank{rank}.safetensors" if form == "lora" else "partial.safetensors")
    if not file.exists():
        tensors, error = differences(original.all_tensors(), erased.all_tensors()), 0.0
        metadata = {"expunge.base_sha256": original.sha256, ledger.METADATA_KEY: ledger.write_ledger(erased.ledger())}
        if form == "lora":
            tensors, error = lora.approximate(original, tensors, rank)
            metadata |= {"ss_network_module": "networks.lora", "ss_network_dim": str(rank)}
        with atomically(file) as scratch:
            copies = {name: tensor.clone() for name, tensor in tensors.items()}  # views may share memory
            write_safetensors(scratch, copies, metadata | {ERROR_KEY: f"{error:.4f}"})
    return Export(file, float(read_metadata(file)[ERROR_KEY]))
