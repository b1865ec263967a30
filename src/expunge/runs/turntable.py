"""What the commands that give a novel-view model one image have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from ..checkpoints.checkpoint import Checkpoint
from ..inputs.content import content_hash
from ..inputs.framing import read_object
from ..models.loading import load_model
from ..multiview.turntable import Turntable
from ..settings.layers import Choices
from ..settings.schema import Settings
from ..training.cache import Cache
from .folder import WORK
from .run import Job, open_run

SECTIONS = ("hardware", "sampling", "views", "skipping", "sfd", "reconstruction")


@dataclass(frozen=True)
class TurntableRun:
    checkpoint: Checkpoint
    settings: Settings
    seed: int
    image: Tensor
    folder: Path

    @cached_property
    def studio(self) -> Turntable:
        """Loaded on first use, so a finished run needs no model."""
        settings = self.settings
        model = replace(load_model(self.checkpoint, settings.hardware, settings.views), strict=True)
        return Turntable(model, settings.sampling, settings.views, Cache(self.folder / WORK, self.seed, model.device))


@contextmanager
def open_turntable_run(
    asked: dict[str, Any], checkpoint: Checkpoint, image: str | Path, choices: Choices, out: str | Path, seed: int
) -> Iterator[TurntableRun]:
    checkpoint.require("views")
    file = Path(image).expanduser()
    framed = read_object(file, checkpoint.image_size)
    inputs = {"model": checkpoint.sha256, "image": content_hash(file), "seed": seed}
    with open_run(out, Job(asked | inputs, checkpoint, choices, SECTIONS, [file])) as run:
        yield TurntableRun(checkpoint, run.settings, seed, framed, run.folder)
