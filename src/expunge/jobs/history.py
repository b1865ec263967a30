"""Earlier takedowns: what a model's ledger lists, and the first model and the files that it takes to audit them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.ledger import Takedown
from ..checkpoints.opening import BUNDLED_MODELS, open_checkpoint
from ..errors import InputError, first_line
from ..files import write_text
from ..inputs.content import content_hash
from ..settings.schema import Settings
from .briefs import Brief
from .preparing import Prepared
from .run_folder import WORK

# Where those lay, by hash. It stays in the run folder, since a ledger is shipped and must not hold paths.
SOURCES = "sources.json"


@dataclass(frozen=True)
class Cases:
    """The new concepts in the model at hand, and the earlier ones in the first model."""

    new: Sequence[Prepared[Any]]
    earlier: Sequence[Prepared[Any]]
    first: Any  # loaded, where there is a history

    @property
    def all(self) -> list[Prepared[Any]]:
        return [*self.new, *self.earlier]


@dataclass(frozen=True)
class History:
    takedowns: list[Takedown]
    first: Checkpoint | None
    brief: Brief

    @property
    def files(self) -> list[Path]:
        return [self.first.path, *self.brief.files] if self.first else []

    @property
    def not_tried(self) -> list[str]:
        skipped = self.takedowns and not self.first
        return ["The earlier takedowns in the ledger: they were not audited again, and may have come undone."] * bool(
            skipped
        )

    def prepare(self, brief: Brief, original: Checkpoint, settings: Settings, folder: Path, seed: int) -> Cases:
        barred = self.brief.names
        if self.not_tried and original.medium == "text":
            barred = [entry["name"] for takedown in self.takedowns for entry in takedown.concepts]
            barred = [name for name in barred if name.casefold() not in map(str.casefold, brief.names)]
        new = brief.prepare(original, settings, folder, seed, barred)
        if self.first is None:
            return Cases(new, [], None)
        # A judge that was named for the new concept knows nothing of the earlier ones.
        if brief.names and (settings.judge.label or settings.judge.kind in ("nudenet", "function")):
            settings = replace(settings, judge=replace(settings.judge, kind="auto", detector="", label="", function=""))
        earlier = self.brief.prepare(self.first, settings, folder / WORK / "earlier", seed, brief.names)
        return Cases(new, earlier, earlier[0].case.studio.model if earlier else brief.load(self.first, settings))

    def note_sources(self, brief: Brief, original: Checkpoint, folder: Path) -> None:
        first, files = self.first or original, [*self.brief.files, *brief.files]
        sources = {**_noted(original), first.sha256: first.path} | {
            content_hash(file): file.resolve() for file in files
        }
        write_text(folder / SOURCES, json.dumps(sources, indent=1, default=str) + "\n")


def public_name(checkpoint: Checkpoint) -> str:
    """A bundled name or a hub id as it is, and of a path only the last part."""
    local = checkpoint.name not in BUNDLED_MODELS and Path(checkpoint.name).expanduser().exists()
    return checkpoint.path.name if local else checkpoint.name


def recall(
    model: Checkpoint, brief: Brief, offered: Sequence[str | Path] | str | Path | None, likely: Checkpoint | None = None
) -> History:
    """The history in the ledger of `model`. `offered` names what has moved, and `likely` may be the first model.

    With None for `offered`, the earlier takedowns are only carried on in the ledger.
    """
    offered = [offered] if isinstance(offered, str | Path) else offered
    takedowns, noted = model.ledger(), _noted(model)

    def candidates(digest: str) -> Iterator[str | Path]:
        yield from [Path(noted[digest])] if digest in noted else []
        yield from offered or ()

    def missing(what: str, digest: str) -> InputError:
        return InputError(
            f"{model.name} has had takedowns before, and auditing them needs {what} (SHA-256 {digest:.12}), "
            "unchanged: say where that is with --earlier or, if it is gone, go on without with --skip-earlier"
        )

    def find(digest: str, what: str) -> Path:
        for path in (Path(each).expanduser() for each in candidates(digest)):
            with suppress(InputError):
                if content_hash(path) == digest:
                    return path
        raise missing(what, digest)

    if not takedowns or offered is None:
        return History(takedowns, None, brief.recall([], find))
    name, digest = takedowns[0].source, takedowns[0].source_sha256
    models = chain([likely] if likely else [], _opened([*candidates(digest), name], model))
    if (first := next((each for each in models if each.sha256 == digest), None)) is None:
        raise missing(f"the first model, {name}", digest)
    try:
        earlier = brief.recall([entry for takedown in takedowns for entry in takedown.concepts], find)
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read the ledger of {model.name}: {first_line(error)}") from error
    return History(takedowns, replace(first, name=name, prediction_type=model.prediction_type), earlier)


def _opened(names: Sequence[str | Path], like: Checkpoint) -> Iterator[Checkpoint]:
    for name in names:
        with suppress(InputError):
            yield open_checkpoint(name, original=like)


def _noted(model: Checkpoint) -> Mapping[str, str]:
    try:
        return dict(json.loads(model.path.with_name(SOURCES).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
