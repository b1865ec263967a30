"""Earlier takedowns: what a model's ledger lists, and the first model and the files that it takes to audit them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.ledger import Takedown
from ..checkpoints.opening import BUNDLED_MODELS, open_checkpoint
from ..errors import InputError, first_line
from ..inputs.content import content_hash, local_path, tree_hash
from ..runs.folder import WORK
from ..runs.records import Records
from ..settings.schema import Settings
from .briefs import Brief, Names
from .preparing import Prepared

SKIPPED = "The earlier takedowns in the ledger: they were not audited again, and may have come undone."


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
    records: Records
    takedowns: list[Takedown]
    first: Checkpoint | None
    brief: Brief
    barred: Names  # all that a ledger shows to be erased, which is never measured as something to keep

    @property
    def files(self) -> list[Path]:
        return [self.first.path, *self.brief.files] if self.first else []

    @property
    def not_tried(self) -> list[str]:
        return [SKIPPED] if self.takedowns and not self.first else []

    def prepare(self, brief: Brief, original: Checkpoint, settings: Settings, folder: Path, seed: int) -> Cases:
        new = brief.prepare(original, settings, folder, seed, self.barred)
        if self.first is None:
            return Cases(new, [], None)
        # A judge that was named for the new concept knows nothing of the earlier ones.
        if brief.names and (settings.judge.label or settings.judge.kind in ("nudenet", "function")):
            settings = replace(settings, judge=replace(settings.judge, kind="auto", detector="", label="", function=""))
        settings = replace(
            settings, sensitive=replace(settings.sensitive, sexual=settings.sensitive.sexual and not brief.names)
        )
        earlier = self.brief.prepare(
            self.first, settings, folder / WORK / "earlier", seed, [*brief.names, *self.barred]
        )
        return Cases(new, earlier, earlier[0].case.studio.model if earlier else brief.load(self.first, settings))

    def sources(self, brief: Brief, original: Checkpoint, settings: Settings) -> dict[str, str | Path]:
        first, files = self.first or original, [*self.brief.files, *brief.files]
        judges = filter(None, map(local_path, (settings.judge.model, settings.judge.detector)))
        return {
            **self.records.sources(),
            first.sha256: first.path,
            **{content_hash(file): file.resolve() for file in files},
            **{tree_hash(folder): folder.resolve() for folder in judges},
        }


def public_name(checkpoint: Checkpoint) -> str:
    """A bundled name or a hub id as it is, and of a path only the last part."""
    local = checkpoint.name not in BUNDLED_MODELS and Path(checkpoint.name).expanduser().exists()
    return checkpoint.path.name if local else checkpoint.name


def recall(
    records: Records, brief: Brief, skip: bool, own_judge: bool = False, likely: Checkpoint | None = None
) -> History:
    """The history in a model's ledger. `likely` may be the first model.

    With `skip`, the earlier takedowns are only carried on in the ledger. With `own_judge`, the user has chosen one
    for them in place of the one that each recorded.
    """
    model, takedowns = records.model, records.takedowns()
    try:
        barred = brief.erased_names(takedowns, records)
        if not takedowns or skip:
            return History(records, takedowns, None, brief.recall([], records, own_judge), barred)
        if any(each.sealed for each in takedowns):
            raise records.missing("the run folder of the last one, which has their names")
        name, digest = takedowns[0].source, takedowns[0].source_sha256
        models = chain([likely] if likely else [], _opened([*records.candidates(digest), name], model))
        if (first := next((each for each in models if each.sha256 == digest), None)) is None:
            raise records.missing(f"the first model, {name} (SHA-256 {digest:.12}), unchanged")
        earlier = brief.recall(takedowns, records, own_judge)
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read the ledger of {model.name}: {first_line(error)}") from error
    return History(
        records, takedowns, replace(first, name=name, prediction_type=model.prediction_type), earlier, barred
    )


def _opened(names: Sequence[str | Path], like: Checkpoint) -> Iterator[Checkpoint]:
    for name in names:
        with suppress(InputError):
            yield open_checkpoint(name, original=like)
