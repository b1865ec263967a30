"""What the commands that give a novel-view model one picture have in common."""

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
from ..multiview.turntable import Turntable
from ..runs.run import Job, open_run
from ..settings.layers import Choices
from ..settings.schema import Settings
from .preparing_views import open_turntable

SECTIONS = ("hardware", "sampling", "views", "skipping", "sfd", "reconstruction")


@dataclass(frozen=True)
class PictureRun:
    checkpoint: Checkpoint
    settings: Settings
    seed: int
    picture: Tensor
    folder: Path

    @cached_property
    def studio(self) -> Turntable:
        """Loaded on first use, so a finished run needs no model."""
        studio = open_turntable(self.checkpoint, self.settings, self.folder, self.seed)
        return replace(studio, model=replace(studio.model, strict=True))


@contextmanager
def picture_run(
    asked: dict[str, Any], checkpoint: Checkpoint, image: str | Path, choices: Choices, out: str | Path, seed: int
) -> Iterator[PictureRun]:
    checkpoint.require("views")
    file = Path(image).expanduser()
    picture = read_object(file, checkpoint.picture_size)
    inputs = {"model": checkpoint.sha256, "image": content_hash(file), "seed": seed}
    with open_run(out, Job(asked | inputs, checkpoint, choices, SECTIONS, [file])) as run:
        yield PictureRun(checkpoint, run.settings, seed, picture, run.folder)
