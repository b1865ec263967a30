"""Downloading a diffusers folder."""

from pathlib import Path

from ..errors import InputError, first_line
from .architecture import read_architecture
from .folder import PARTS, SHARD_INDEX, SIDE_FILES, WEIGHT_FORMS, choose_weights, listing, weight_patterns
from .tensor_files import ANY_WEIGHTS


def download(name: str, weights: bool = True, every_copy: bool = False) -> Path:
    """The configuration comes first, so that an unsupported model costs no large download."""
    from huggingface_hub import errors, snapshot_download

    try:
        path = Path(snapshot_download(name, allow_patterns=list(SIDE_FILES), ignore_patterns=SHARD_INDEX))
        read_architecture(name, path)
        for part in (part for part in PARTS if weights and (path / part / "config.json").exists()):
            for form in WEIGHT_FORMS:
                if choose_weights(path, listing(path), part):
                    break
                snapshot_download(name, revision=path.name, allow_patterns=weight_patterns(part, *form))
        if every_copy:
            snapshot_download(name, revision=path.name, allow_patterns=[f"*{ending}" for ending in ANY_WEIGHTS])
    except errors.GatedRepoError as error:
        raise InputError(f"{name} is gated: accept its terms on the hub, then run 'hf auth login'") from error
    except errors.RepositoryNotFoundError as error:
        raise InputError(f"no folder or hub model is called {name} (if private, run 'hf auth login')") from error
    except (OSError, errors.HFValidationError) as error:
        raise InputError(f"{name} is not a folder, and the hub did not supply it: {first_line(error)}") from error
    return path
