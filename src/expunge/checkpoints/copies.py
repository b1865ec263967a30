"""Other weights that lie with an audited model, and that a loader could pick in place of those that were audited."""

from contextlib import suppress

from ..errors import InputError
from .checkpoint import NETWORKS, Checkpoint
from .edit import Weights, edit_name, same_values
from .folder import SIDE_PARTS, Folder
from .opening import open_checkpoint
from .single_file import SingleFile
from .tensor_files import ENDINGS, read_tensors


def unaudited_copies(checkpoint: Checkpoint) -> list[str]:
    """A copy of the audited weights, in any precision, is as good as audited."""
    if isinstance(checkpoint, SingleFile):
        return ["its EMA tensors"] if checkpoint.copies_differ() else []
    files = [file for file in checkpoint.other_copies() if file.partition("/")[0] not in SIDE_PARTS]
    return [file for file in files if not (isinstance(checkpoint, Folder) and _is_copy(checkpoint, file))]


def _is_copy(folder: Folder, file: str) -> bool:
    """What cannot be read is not known to be one."""
    if not file.lower().endswith(ENDINGS):
        return False
    part = file.partition("/")[0]
    with suppress(InputError):
        if part in NETWORKS[folder.family]:
            return _among(read_tensors(folder.path / file), folder.tensors(part))
        whole = open_checkpoint(folder.path / file, config=folder.path)
        return _among(whole.all_tensors(), folder.all_tensors()) and not unaudited_copies(whole)
    return False


def _among(copy: Weights, audited: Weights) -> bool:
    known = {edit_name("", name): tensor for name, tensor in audited.items()}
    weights = {edit_name("", name): each for name, each in copy.items() if not name.endswith("position_ids")}
    return all(
        name in known and each.is_floating_point() and same_values(known[name], each) for name, each in weights.items()
    )
