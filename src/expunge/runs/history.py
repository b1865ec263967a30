"""Earlier takedowns: what a model's ledger lists, and the first model and the files that it takes to audit them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.opening import open_checkpoint
from ..errors import InputError, first_line
from ..inputs.concept import ConceptRequest
from ..inputs.request import Request
from ..models.denoiser import Denoiser
from ..models.loading import load_model
from ..planning import AnyCase, make_cases
from ..records.ledger import Takedown
from ..settings.layers import change
from ..settings.schema import Settings
from ..training.cache import Cache
from .entries import earlier_request, erased_elsewhere
from .folder import WORK
from .run import Run
from .takedowns import Records

SKIPPED = "The earlier takedowns in the ledger: they were not audited again, and may have come undone."
ANY_JUDGE = {"kind": "auto", "detector": "", "label": "", "function": ""}


@dataclass(frozen=True)
class Cases:
    """The new concepts in the model at hand, and the earlier ones in the first model."""

    new: Sequence[AnyCase]
    earlier: Sequence[AnyCase] = ()
    first: Denoiser | None = None

    @property
    def all(self) -> list[AnyCase]:
        return [*self.new, *self.earlier]


@dataclass(frozen=True)
class History:
    records: Records
    takedowns: list[Takedown]
    barred: Sequence[Any]  # all that a ledger shows to be erased, which is never measured as something to keep
    first: Checkpoint | None = None
    request: Request = field(default_factory=Request)

    @property
    def files(self) -> list[Path]:
        return [self.first.path, *self.request.files] if self.first else []

    @property
    def not_tried(self) -> list[str]:
        return [SKIPPED] if self.takedowns and not self.first else []

    def cases(self, request: Request, original: Checkpoint, run: Run, seed: int) -> Cases:
        return self.planned(request, original, run.settings, run.folder / WORK, seed)

    def planned(
        self, request: Request, original: Checkpoint, settings: Settings, work: Path | None, seed: int
    ) -> Cases:
        """Load the models, and plan every concept. Without a folder to `work` in, nothing is written."""
        new = list[AnyCase]()
        if request.concepts:
            model = load_model(original, settings.hardware, settings.views)
            new = make_cases(model, request, settings, Cache(work, seed, model.device), self.barred)
        if self.first is None:
            return Cases(new)
        if new:  # what was said of the new concept does not hold for the earlier ones
            one_concept = settings.judge.label or settings.judge.kind in ("nudenet", "function")
            settings = change(settings, {"judge": ANY_JUDGE if one_concept else {}, "sensitive": {"sexual": False}})
        first = load_model(self.first, settings.hardware, settings.views)
        barred = [*self.barred, *(e.concept if isinstance(e, ConceptRequest) else e.forget for e in request.concepts)]
        cache = Cache(work and work / "earlier", seed, first.device)
        earlier = make_cases(first, self.request, settings, cache, barred)
        return Cases(new, earlier, first)


def recall(
    records: Records, request: Request, skip: bool, own_judge: bool = False, likely: Checkpoint | None = None
) -> History:
    """The history in a model's ledger. `likely` may be the first model.

    With `skip`, the earlier takedowns are only carried on in the ledger. With `own_judge`, the user has chosen one
    for them in place of the one that each recorded.
    """
    model, takedowns = records.model, records.takedowns()
    try:
        history = History(records, takedowns, erased_elsewhere(takedowns, request, records))
        if not takedowns or skip:
            return history
        if any(each.sealed for each in takedowns):
            raise records.missing("the run folder of the last one, which has their names")
        name, digest = takedowns[0].source, takedowns[0].source_sha256
        models = chain([likely] if likely else [], _opened([*records.candidates(digest), name], model))
        if (first := next((each for each in models if each.sha256 == digest), None)) is None:
            raise records.missing(f"the first model, {name} (SHA-256 {digest:.12}), unchanged")
        earlier = earlier_request(takedowns, request, records, own_judge)
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read the ledger of {model.name}: {first_line(error)}") from error
    return replace(history, first=replace(first, name=name, prediction_type=model.prediction_type), request=earlier)


def _opened(names: Sequence[str | Path], like: Checkpoint) -> Iterator[Checkpoint]:
    for name in names:
        with suppress(InputError):
            yield open_checkpoint(name, original=like)
