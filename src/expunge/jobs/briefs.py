"""What `erase` and `audit` need to know of each family: how a request is read, prepared and audited."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..checkpoints.folder import Checkpoint
from ..errors import InputError
from ..inputs.concept import Request, make_requests
from ..inputs.embeddings import check_files
from ..inputs.pictures import picture_hash, pictures_hash
from ..inputs.task import Task, make_task
from ..models.loading import load_model, load_novel_view
from ..settings.schema import Settings
from .measuring import Auditor
from .measuring_views import ViewAuditor
from .preparing import Prepared, prepare
from .preparing_views import prepare_views


@dataclass(frozen=True)
class TextBrief:
    requests: Sequence[Request]

    auditor = Auditor
    not_tried = (
        "Searches for adversarial prompts other than those listed above, translations and misspellings.",
        "Larger budgets than those stated, and attacks that optimise through sampling or against the judge.",
        "LoRAs, and embeddings other than any listed above.",
        "Long fine-tuning, merging with other models, image-to-image, and optimising the starting noise.",
        "Other guidance scales and picture sizes.",
    )

    @property
    def files(self) -> list[Path | None]:
        return [file for request in self.requests for file in (request.images, *request.embeddings)]

    def describe(self) -> dict[str, Any]:
        concepts = {}
        for request in self.requests:
            check_files(request.embeddings)
            hashes = {
                "images": request.images and pictures_hash(request.images),
                "embeddings": [hashlib.sha256(file.read_bytes()).hexdigest() for file in request.embeddings],
            }
            concepts[request.concept] = asdict(request) | hashes
        return {"concepts": list(concepts), "requests": concepts}

    def load(self, checkpoint: Checkpoint, settings: Settings) -> Any:
        return load_model(checkpoint, settings.hardware)

    def prepare(self, checkpoint: Checkpoint, settings: Settings, folder: Path, seed: int) -> Sequence[Prepared[Any]]:
        return prepare(checkpoint, self.requests, settings, folder, seed)


@dataclass(frozen=True)
class ViewBrief:
    task: Task

    auditor = ViewAuditor
    not_tried = (
        "Real photographs from other sides: the other pictures were drawn by the original model, or retouched.",
        "Recoloured, redrawn or partly hidden pictures of the object, and pictures optimised against the model.",
        "Anything that needs the weights: optimising the condition, fine-tuning and merging.",
        "Other guidance scales, picture sizes and camera distances.",
    )

    @property
    def files(self) -> list[Path | None]:
        return [self.task.forget, self.task.override, self.task.remain]

    def describe(self) -> dict[str, Any]:
        task = self.task
        hashes = {
            "forget": picture_hash(task.forget),
            "override": task.override and picture_hash(task.override),
            "remain": task.remain and pictures_hash(task.remain),
        }
        return {"task": asdict(task) | hashes}

    def load(self, checkpoint: Checkpoint, settings: Settings) -> Any:
        return load_novel_view(checkpoint, settings.hardware, settings.views)

    def prepare(self, checkpoint: Checkpoint, settings: Settings, folder: Path, seed: int) -> Sequence[Prepared[Any]]:
        return [prepare_views(checkpoint, self.task, settings, folder, seed)]


Brief = TextBrief | ViewBrief


def make_brief(checkpoint: Checkpoint, words: Mapping[str, Any], pictures: Mapping[str, Any]) -> Brief:
    """The options of both families, of which only the model's own may be given."""
    words, pictures = (
        {name: value for name, value in each.items() if value not in (None, (), [])} for each in (words, pictures)
    )
    if checkpoint.family == "sd1":
        what, main, own, other = "a text-to-image model", "concept", words, pictures
    else:
        what, main, own, other = "a Zero123 model", "forget", pictures, words
    if other:
        raise InputError(
            f"{checkpoint.name} is {what}, which takes --{main} and not --{next(iter(other)).replace('_', '-')}"
        )
    if main not in own:
        raise InputError(f"{checkpoint.name} is {what}: say what to erase with --{main}")
    if checkpoint.family == "sd1":
        return TextBrief(make_requests(own.pop("concept"), **own))
    return ViewBrief(make_task(**own))
