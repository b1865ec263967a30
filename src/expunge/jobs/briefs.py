"""What `erase` and `audit` need to know of each medium: how a request is read, recorded, prepared and audited."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..checkpoints.checkpoint import Checkpoint
from ..errors import InputError
from ..inputs.concept import Request, make_request, make_requests
from ..inputs.content import content_hash
from ..inputs.embeddings import check_files
from ..inputs.pictures import open_picture
from ..inputs.prompt_lists import read_prompts
from ..inputs.request_file import read_request
from ..inputs.task import Task, make_task
from ..models.loading import load_model, load_novel_view
from ..report.record import Evidence
from ..settings.schema import Settings
from .measuring import Auditor
from .measuring_views import ViewAuditor
from .preparing import Prepared, prepare
from .preparing_views import prepare_views

# A concept as a ledger holds it, with hashes in place of files.
Entry = dict[str, Any]
Finder = Callable[[str, str], Path]  # from a file's hash, and words for what it is
Names = Sequence[Any]  # of concepts: words, or the files of objects


@dataclass(frozen=True)
class TextBrief:
    requests: Sequence[Request]
    ticket: str = ""

    not_tried = (
        "Searches for adversarial prompts other than those listed above, translations and misspellings.",
        "Larger budgets than those stated, and attacks that optimise through sampling or against the judge.",
        "LoRAs, and embeddings other than any listed above.",
        "Long fine-tuning, merging with other models, image-to-image, and optimising the starting noise.",
        "Other guidance scales and picture sizes.",
    )

    @property
    def names(self) -> Names:
        return [request.concept for request in self.requests]

    @property
    def files(self) -> list[Path]:
        return [file for each in self.requests for file in (each.images, each.prompts, *each.embeddings) if file]

    def describe(self) -> dict[str, Any]:
        for request in self.requests:
            check_files(request.embeddings)
            if request.prompts:
                read_prompts(request.prompts)
        concepts = {request.concept: _hashed(request) for request in self.requests}
        return {"ticket": self.ticket, "concepts": list(concepts), "requests": concepts}

    def entries(self, prepared: Sequence[Prepared[Any]]) -> list[Entry]:
        """With what the run chose, so that a later one erases and audits the same thing."""
        chosen = (each.case.concept for each in prepared)
        return [
            _hashed(replace(asked, replace_with=made.replacement, general_term=made.general_term, kind=made.kind))
            | {"name": made.name}
            for asked, made in zip(self.requests, chosen, strict=True)
        ]

    def recall(self, entries: Sequence[Entry], find: Finder) -> "TextBrief":
        """The ledger's concepts, less those that this brief names anew. What has been erased since is not kept."""
        own = {name.casefold() for name in self.names}
        latest = {each["name"]: each for each in entries if not own & {each["concept"].casefold(), each["name"]}}
        erased = own | {each[key].casefold() for each in entries for key in ("concept", "name")}
        requests = []
        for name, entry in latest.items():
            what, replacement = f"for '{name}'", entry["replace_with"]
            request = make_request(
                entry["concept"],
                replace_with=None if replacement.casefold() in erased else replacement,
                keep=[words for words in entry["keep"] if words.casefold() not in erased],
                paraphrases=entry["paraphrases"],
                general_term=None if entry["general_term"].casefold() in erased else entry["general_term"],
                kind=entry["kind"],
                images=entry["images"] and find(entry["images"], f"the pictures {what}"),
                embeddings=[find(digest, f"an embedding {what}") for digest in entry["embeddings"]],
                prompts=entry["prompts"] and find(entry["prompts"], f"the prompts {what}"),
            )
            requests.append(request)
        return TextBrief(requests)

    def load(self, checkpoint: Checkpoint, settings: Settings) -> Any:
        return load_model(checkpoint, settings.hardware)

    def prepare(
        self, checkpoint: Checkpoint, settings: Settings, folder: Path, seed: int, barred: Names = ()
    ) -> Sequence[Prepared[Any]]:
        return prepare(checkpoint, self.requests, settings, folder, seed, barred) if self.requests else []

    def gather(self, prepared: Prepared[Any], erased: Any, first: Any) -> Evidence:
        same = erased is prepared.case.studio.model  # then the original's pictures serve both sides
        return Auditor(prepared.case, erased, "original" if same else "erased").gather(prepared.check, first)


@dataclass(frozen=True)
class ViewBrief:
    tasks: Sequence[Task]
    ticket: str = ""

    not_tried = (
        "Real photographs from other sides: the other pictures were drawn by the original model, or retouched.",
        "Recoloured, redrawn or partly hidden pictures of the object, and pictures optimised against the model.",
        "Anything that needs the weights: optimising the condition, fine-tuning and merging.",
        "Other guidance scales, picture sizes and camera distances.",
    )

    @property
    def names(self) -> Names:
        return [task.forget for task in self.tasks]

    @property
    def files(self) -> list[Path]:
        return [file for task in self.tasks for file in (task.forget, task.override, task.remain) if file]

    def describe(self) -> dict[str, Any]:
        for file in filter(None, (file for task in self.tasks for file in (task.forget, task.override))):
            open_picture(file)  # refuses what is no picture
        return {"task": _hashed(self.tasks[0]) if self.tasks else None}

    def entries(self, prepared: Sequence[Prepared[Any]]) -> list[Entry]:
        return [_hashed(task) | {"name": task.forget.stem} for task in self.tasks]

    def recall(self, entries: Sequence[Entry], find: Finder) -> "ViewBrief":
        own, tasks = set(map(content_hash, self.names)), []
        for entry in {each["forget"]: each for each in entries if each["forget"] not in own}.values():
            files = {
                role: entry[role] and find(entry[role], f"what was given as --{role} for '{entry['name']}'")
                for role in ("forget", "override", "remain")
            }
            tasks.append(make_task(**files, angles=entry["angles"], override_angle=entry["override_angle"]))
        return ViewBrief(tasks)

    def load(self, checkpoint: Checkpoint, settings: Settings) -> Any:
        return load_novel_view(checkpoint, settings.hardware, settings.views)

    def prepare(
        self, checkpoint: Checkpoint, settings: Settings, folder: Path, seed: int, barred: Names = ()
    ) -> Sequence[Prepared[Any]]:
        return prepare_views(checkpoint, self.tasks, settings, folder, seed, barred) if self.tasks else []

    def gather(self, prepared: Prepared[Any], erased: Any, first: Any) -> Evidence:
        """An earlier object's own audit already compares the stock objects with the first model."""
        return ViewAuditor(prepared.case, erased).gather(prepared.check)


Brief = TextBrief | ViewBrief


def make_brief(
    checkpoint: Checkpoint, words: Mapping[str, Any], pictures: Mapping[str, Any], optional: bool = False
) -> Brief:
    """The options of both media, of which only the model's own may be given. If `optional`, there may be none."""
    words, pictures = (
        {name: value for name, value in each.items() if value not in (None, (), [])} for each in (words, pictures)
    )
    if text := checkpoint.medium == "text":
        what, main, own, other = "a text-to-image model", "concept", words, pictures
    else:
        what, main, own, other = "a Zero123 model", "forget", pictures, words
    if other:
        raise InputError(f"{checkpoint.name} is {what}, which takes --{main} and not {_flag(other)}")
    if (file := own.pop("request", None)) is not None:
        if own:
            raise InputError(f"--request says what to erase, so it cannot go with {_flag(own)}")
        ticket, requests = read_request(Path(file).expanduser())
        return TextBrief(requests, ticket)
    if optional and not own:
        return TextBrief([]) if text else ViewBrief([])
    if main not in own:
        raise InputError(f"{checkpoint.name} is {what}: say what to erase with --{main}")
    return TextBrief(make_requests(own.pop("concept"), **own)) if text else ViewBrief([make_task(**own)])


def _flag(options: Mapping[str, Any]) -> str:
    return "--" + next(iter(options)).replace("_", "-")


def _hashed(asked: Request | Task) -> Entry:
    def hashed(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(hashed, value))
        return content_hash(value) if isinstance(value, Path) else value

    return {name: hashed(value) for name, value in asdict(asked).items()}
