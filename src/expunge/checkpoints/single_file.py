"""A whole model in one file, as ComfyUI and AUTOMATIC1111 load it."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import InputError, RunError
from ..files import atomically, remove
from ..inputs.content import files_hash
from ..records import ledger
from .architecture import INDEX
from .checkpoint import NETWORKS, Checkpoint
from .edit import PREFIXES, Edit, Weights, edit_name, same_values, stored_as, widened
from .folder import listing, shippable
from .networks import shapes
from .original_names import UNET, Place, places
from .recognising import PREDICTION_KEY, PREDICTION_WORDS, marked_prediction
from .tensor_files import is_safetensors, private_metadata, public_metadata, read_tensors, write_safetensors

EMA = "model_ema."
HOME = ".config"  # the ending of the folder beside a file that holds its configuration


@dataclass(frozen=True, kw_only=True)
class SingleFile(Checkpoint):
    zero_terminal_snr: bool = False

    def config(self, part: str) -> dict[str, Any]:
        config = self.configs.get(part, {})
        if part == "scheduler" and self.zero_terminal_snr:
            return config | {"rescale_betas_zero_snr": True, "timestep_spacing": "trailing"}
        standard = not (self.home / INDEX).exists()
        if standard and (part, self.family, self.prediction_type) == ("unet", "sd2", "v_prediction"):
            return config | {"sample_size": 96}  # 2.x's velocity models generate at 768 pixels
        return config

    def tensors(self, part: str) -> Weights:
        stored = self._stored()
        return {name: place.within(stored[place.key]).view(shape) for name, (place, shape) in self._map[part].items()}

    def other_copies(self) -> list[str]:
        count = sum(key.startswith(EMA) for key in read_tensors(self.path))
        return [f"{count} EMA tensors"] if count else []

    def copies_differ(self) -> bool:
        """Whether the averaged weights, which some loaders prefer, are other than the plain ones."""
        stored = read_tensors(self.path)
        return not all(same_values(stored[key], stored[_averaged(key)]) for key in stored if _averaged(key) in stored)

    def left_out(self) -> list[str]:
        keys = [key for key in private_metadata(self.path) if key != ledger.METADATA_KEY]
        sides = (
            set(listing(self.home)) - set(self._side_files()) if self.home.suffix == HOME and self.home.is_dir() else ()
        )
        copies = self.other_copies() if self.family != "zero123" else []
        return [
            *copies,
            *(f"{self.home.name}/{file}" for file in sorted(sides)),
            *(f"the metadata {key}" for key in keys),
        ]

    def saved_in(self, folder: Path) -> Path:
        return folder / "model.safetensors"

    def save(self, edit: Edit, destination: Path, ledger_text: str = "", notes: Mapping[str, str] = {}) -> None:
        tensors = self._patched(edit)
        metadata = public_metadata(self.path)
        metadata[PREDICTION_KEY] = PREDICTION_WORDS[self.prediction_type]
        if ledger_text:
            metadata[ledger.METADATA_KEY] = ledger_text
        with atomically(destination, durable=True) as scratch:
            write_safetensors(scratch, tensors, metadata)
            self._save_sides(destination, notes)

    def _stored(self) -> dict[str, Tensor]:
        """Zero123's own code samples with the averaged weights, so those are the model."""
        stored = read_tensors(self.path)
        if self.family == "zero123":
            stored |= {key: stored[_averaged(key)] for key in stored if _averaged(key) in stored}
        return stored

    @cached_property
    def _map(self) -> dict[str, dict[str, tuple[Place, Any]]]:
        """The place and shape of each parameter of each network."""
        stored, found = self._stored(), dict[str, dict[str, tuple[Place, Any]]]()

        def misfit(what: str) -> InputError:
            described = (
                f"the configuration in {self.home}" if (self.home / INDEX).exists() else f"standard {self.family}"
            )
            return InputError(f"{self.name} does not fit {described}: {what}; name its diffusers folder with --config")

        for part in NETWORKS[self.family]:
            for name, shape in shapes(self, part).items():
                options = places(self, part, name)
                if (place := next((each for each in options if each.key in stored), None)) is None:
                    raise misfit(f"it lacks {options[0].key}")
                # The original code has 1x1 kernels where diffusers has matrices.
                if (actual := place.within(stored[place.key]).shape) not in (shape, (*shape, 1, 1)):
                    raise misfit(f"{place.key} has shape {list(actual)}, not {list(shape)}")
                found.setdefault(part, {})[name] = place, shape
        used = {place.key for place, _ in found["unet"].values()}
        if unused := next((key for key in stored if key.startswith(UNET) and key not in used), None):
            raise misfit(f"that has no use for {unused}")
        return found

    def _patched(self, edit: Edit) -> dict[str, Tensor]:
        tensors, pending = widened(self._stored()), dict(edit)
        for part, names in self._map.items():
            for name, (place, _) in names.items():
                if (new := pending.pop(edit_name(PREFIXES[part], name), None)) is not None:
                    tensors[place.key] = tensors[place.key].clone()
                    old = place.within(tensors[place.key])
                    old.copy_(stored_as(old, new, name).view(old.shape))
        if pending:
            raise RunError(f"{self.name} has no tensor called {next(iter(pending))}")
        kept = {key: tensor for key, tensor in tensors.items() if not key.startswith(EMA)}
        if self.family == "zero123":  # its code would sample with random weights if the averages were missing
            kept = tensors | {_averaged(key): kept[key].clone() for key in kept if _averaged(key) in tensors}
        if self.prediction_type == "epsilon":
            kept.pop("v_pred", None)
        # A pickle's tensors may share memory, which safetensors refuses.
        return kept if is_safetensors(self.path) else {key: tensor.clone() for key, tensor in kept.items()}

    @property
    def home_sha256(self) -> str:
        return files_hash(self.home / file for file in self._side_files())

    def _side_files(self) -> list[str]:
        return shippable(self.home, ["judge"]) if self.home.is_dir() else []

    def _save_sides(self, destination: Path, notes: Mapping[str, str]) -> None:
        """What lets the saved file open as this one did."""
        overruled = marked_prediction(self.path, {}, {})[0] not in ("", self.prediction_type)
        if (yaml := self.path.with_suffix(".yaml")).is_file() and not overruled:
            with atomically(destination.with_suffix(".yaml")) as scratch:
                shutil.copyfile(yaml, scratch)
        files = self._side_files()
        remove(home := destination.with_suffix(HOME))  # an interrupted save may have left one
        if files or notes:
            with atomically(home) as folder:
                folder.mkdir()
                for name, text in notes.items():
                    (folder / name).write_text(text, encoding="utf-8")
                for file in files:
                    (folder / file).parent.mkdir(exist_ok=True)
                    shutil.copyfile(self.home / file, folder / file)


def _averaged(key: str) -> str:
    return EMA + key.removeprefix("model.").replace(".", "") if key.startswith(UNET) else ""
