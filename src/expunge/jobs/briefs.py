"""What `erase` and `audit` need to know of each medium: how a request is read, recorded, prepared and audited."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.ledger import Takedown
from ..errors import InputError
from ..inputs.concept import Request, make_request, make_requests
from ..inputs.content import content_hash
from ..inputs.embeddings import check_files
from ..inputs.pictures import ENDINGS, open_picture, picture_files
from ..inputs.prompt_lists import read_prompts
from ..inputs.request_file import read_request
from ..inputs.task import STOCK, Task, make_task
from ..models.loading import load_model, load_novel_view
from ..report.record import Evidence
from ..runs.records import Records
from ..settings.layers import Changes
from ..settings.schema import Settings
from .measuring import Auditor
from .measuring_views import ViewAuditor
from .preparing import Prepared, check_words, prepare
from .preparing_views import prepare_views

# A concept as a ledger holds it, with hashes in place of files.
Entry = dict[str, Any]
Names = Sequence[Any]  # of concepts: words, or the files of objects


@dataclass(frozen=True)
class TextBrief:
    requests: Sequence[Request]
    ticket: str = ""
    recorded: Mapping[str, Changes] = field(default_factory=dict)  # a ledger's settings, by concept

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
            | {"name": made.name, "sexual": made.sexual}
            for asked, made in zip(self.requests, chosen, strict=True)
        ]

    def check(self, settings: Settings) -> None:
        check_words(self.requests, settings)

    def erased_names(self, takedowns: Sequence[Takedown], records: Records) -> Names:
        """Of a ledger's concepts, other than this brief's."""
        entries = [each for each in _entries(takedowns) if not self._has(each)]
        return list(
            dict.fromkeys(name for each in entries for name in (each["concept"], each["name"], *each["paraphrases"]))
        )

    def audited_in(self, takedowns: Sequence[Takedown], records: Records, own_judge: bool) -> "TextBrief":
        """As it applies to a model with this ledger: nothing erased is to be kept, and each concept has its judge."""
        erased = {name.casefold() for name in self.erased_names(takedowns, records)}
        recorded = {
            request.concept: _recorded(takedown, entry, records, own_judge)
            for request in self.requests
            for takedown in takedowns
            for entry in takedown.concepts
            if TextBrief([request])._has(entry)
        }
        return replace(self, requests=[_without(each, erased) for each in self.requests], recorded=recorded)

    def _has(self, entry: Entry) -> bool:
        return bool({name.casefold() for name in self.names} & {entry[key].casefold() for key in ("concept", "name")})

    def recall(self, takedowns: Sequence[Takedown], records: Records, own_judge: bool) -> "TextBrief":
        """The ledger's concepts, less those that this brief names anew. What has been erased since is not kept."""
        own = {name.casefold() for name in self.names}
        latest = {e["name"]: (takedown, e) for takedown in takedowns for e in takedown.concepts if not self._has(e)}
        erased = own | {each[key].casefold() for each in _entries(takedowns) for key in ("concept", "name")}
        requests, recorded, find = [], {}, records.find
        for name, (takedown, entry) in latest.items():
            what = f"for '{name}'"
            request = make_request(
                entry["concept"],
                replace_with=entry["replace_with"],
                keep=entry["keep"],
                paraphrases=entry["paraphrases"],
                general_term=entry["general_term"],
                kind=entry["kind"],
                images=entry["images"] and find(entry["images"], f"the pictures {what}"),
                embeddings=[find(digest, f"an embedding {what}") for digest in entry["embeddings"]],
                prompts=entry["prompts"] and find(entry["prompts"], f"the prompts {what}"),
            )
            requests.append(_without(request, erased))
            recorded[request.concept] = _recorded(takedown, entry, records, own_judge)
        return TextBrief(requests, recorded=recorded)

    def load(self, checkpoint: Checkpoint, settings: Settings) -> Any:
        return load_model(checkpoint, settings.hardware)

    def prepare(
        self, checkpoint: Checkpoint, settings: Settings, folder: Path, seed: int, barred: Names = ()
    ) -> Sequence[Prepared[Any]]:
        return (
            prepare(checkpoint, self.requests, settings, folder, seed, barred, self.recorded) if self.requests else []
        )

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

    def check(self, settings: Settings) -> None:
        """Pictures have no words to refuse."""

    def erased_names(self, takedowns: Sequence[Takedown], records: Records) -> Names:
        """The pictures of a ledger's objects, as far as they can be found."""
        erased = {entry["forget"] for entry in _entries(takedowns)}
        kept = [file for task in self.tasks if task.remain for file in picture_files(task.remain)]
        noted = [Path(each) for digest in erased for each in records.candidates(digest)]
        files = filter(Path.is_file, [*noted, *kept, *picture_files(STOCK)])
        return [file for file in files if file.suffix.lower() in ENDINGS and content_hash(file) in erased]

    def audited_in(self, takedowns: Sequence[Takedown], records: Records, own_judge: bool) -> "ViewBrief":
        return self

    def recall(self, takedowns: Sequence[Takedown], records: Records, own_judge: bool) -> "ViewBrief":
        own, tasks, entries, find = set(map(content_hash, self.names)), [], _entries(takedowns), records.find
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


def _entries(takedowns: Sequence[Takedown]) -> list[Entry]:
    return [entry for takedown in takedowns for entry in takedown.concepts]


def _recorded(takedown: Takedown, entry: Entry, records: Records, own_judge: bool) -> Changes:
    judge = {} if own_judge else records.judge(takedown.settings.get("judge", {}), entry["name"])
    return {"judge": judge, "sensitive": {"sexual": True} if entry.get("sexual") else {}}


def _without(request: Request, erased: set[str]) -> Request:
    """What has been erased since can be neither kept nor a replacement."""

    def kept(words: str | None) -> str | None:
        return words if words and words.casefold() not in erased else None

    keep = tuple(filter(kept, request.keep))
    return replace(request, keep=keep, replace_with=kept(request.replace_with), general_term=kept(request.general_term))


def _flag(options: Mapping[str, Any]) -> str:
    return "--" + next(iter(options)).replace("_", "-")


def _hashed(asked: Request | Task) -> Entry:
    def hashed(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(hashed, value))
        return content_hash(value) if isinstance(value, Path) else value

    return {name: hashed(value) for name, value in asdict(asked).items()}
