"""What the user asked for, and what a run makes of it."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from ..errors import InputError
from .images import Sources, as_sources
from .prompts import Purpose, templates

Kind = Literal["object", "style"]
MAX_NAMES = 50
MAX_CONCEPTS = 20
KIN, STRANGERS = 7, 4  # neighbours from the concept's family, and from others
USUAL_NEIGHBOURS = KIN + STRANGERS


@dataclass(frozen=True)
class ConceptRequest:
    """The user's words. What is left out is chosen for them."""

    concept: str
    replace_with: str | None = None
    keep: tuple[str, ...] = ()
    paraphrases: tuple[str, ...] = ()
    general_term: str | None = None
    kind: Kind | None = None
    images: Sources | None = None
    embeddings: tuple[Path | Tensor, ...] = ()
    prompts: Path | tuple[str, ...] | None = None
    descriptions: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # that a ledger recorded for it
    defence: str = ""  # the method that erases it, where that is known

    @property
    def inputs(self) -> list[object]:
        return [each for each in (self.images, self.prompts, *self.embeddings) if each is not None]

    @property
    def names(self) -> list[str]:
        """All that the user calls the concept."""
        return [self.concept, *self.paraphrases]

    @property
    def words(self) -> list[str]:
        """All of the user's words that go into prompts."""
        return [*self.names, *filter(None, (self.replace_with, self.general_term)), *self.keep, *self.descriptions]


@dataclass(frozen=True)
class Concept:
    name: str
    kind: Kind
    general_term: str
    replacement: str
    neighbours: tuple[str, ...]
    paraphrases: tuple[str, ...]
    # Unrelated subjects. The eraser may retain `bystanders`; the audit measures `everyday`.
    bystanders: tuple[str, ...]
    everyday: tuple[str, ...]
    # The paraphrases that the user gave. The eraser learns of no others.
    aliases: tuple[str, ...] = ()
    sexual: bool = False
    descriptions: tuple[str, ...] = ()  # without the name, for the audit alone
    person: bool = False
    dropped: tuple[str, ...] = ()  # choices of ours that the user struck out

    @property
    def alone(self) -> str:
        """A template for the concept and nothing else. A style's name may mean little without these words."""
        return "in the style of {}" if self.kind == "style" else "{}"

    def choices(self) -> dict[str, str]:
        """What planning chose, each with the flag that changes it."""
        listed = {
            "Kind (--kind)": [f"{self.kind}, and a person" if self.person else self.kind],
            "General term (--general-term)": [self.general_term],
            "Replacement (--replace-with)": [self.replacement],
            "Neighbours (--keep, --drop)": self.neighbours,
            "Other names (--paraphrases, --drop)": self.paraphrases,
            "Descriptions (--descriptions, --drop)": self.descriptions,
            "Everyday subjects (--drop)": self.everyday,
        }
        return {name: ", ".join(words) for name, words in listed.items() if words}

    def caption(self, purpose: Purpose) -> str:
        return caption(self.kind, purpose)

    def templates(self, purpose: Purpose, count: int) -> list[str]:
        """Templates that suit the concept and its neighbours."""
        subjects = self.bystanders if purpose == "eraser" else self.everyday
        return templates(purpose, count, subjects if self.kind == "style" else ())


def caption(kind: Kind, purpose: Purpose) -> str:
    """A template that is true of any image of a concept."""
    if kind == "style":
        return ("an artwork" if purpose == "audit" else "a painting") + " in the style of {}"
    return templates(purpose, 1)[0]


def check_count(concepts: int) -> None:
    if not 1 <= concepts <= MAX_CONCEPTS:
        raise InputError(f"name 1 to {MAX_CONCEPTS} concepts, not {concepts}")


def make_concept_requests(
    concepts: str | Iterable[str], *, keep: Iterable[str] = (), drop: Iterable[str] = (), **details: Any
) -> list[ConceptRequest]:
    """One request a concept. Only what to keep and to drop can be said of several at once."""
    names = _tidy_all(concepts, "the concept")
    check_count(len(names))
    if len(names) > 1 and (given := next((name for name, value in details.items() if value), None)):
        raise InputError(f"--{given.replace('_', '-')} describes one concept, but {len(names)} were given")
    kept, dropped = _tidy_all(keep, "a name to keep"), _tidy_all(drop, "a name to drop")
    return [make_concept_request(name, keep=kept, drop=dropped, **details) for name in names]


def make_concept_request(
    concept: str,
    *,
    replace_with: str | None = None,
    keep: Iterable[str] = (),
    paraphrases: Iterable[str] = (),
    general_term: str | None = None,
    kind: Kind | None = None,
    images: str | Sources | None = None,
    embeddings: str | Path | Iterable[str | Path | Tensor] = (),
    prompts: str | Path | Iterable[str] | None = None,
    descriptions: Iterable[str] = (),
    drop: Iterable[str] = (),
) -> ConceptRequest:
    """Tidy the user's words, and refuse those that contradict each other."""
    if kind not in (None, "object", "style"):
        raise InputError(f"the kind must be 'object' or 'style', not {kind!r}")
    files = [embeddings] if isinstance(embeddings, str | Path | Tensor) else embeddings
    listed = Path(prompts).expanduser() if isinstance(prompts, str | Path) else tuple(prompts or ())
    request = ConceptRequest(
        concept=_tidy(concept, "the concept"),
        replace_with=None if replace_with is None else _tidy(replace_with, "the replacement"),
        keep=_tidy_all(keep, "a name to keep"),
        paraphrases=_tidy_all(paraphrases, "a paraphrase"),
        general_term=None if general_term is None else _tidy(general_term, "the general term"),
        kind=kind,
        images=None if images is None else as_sources(images),
        embeddings=tuple(
            dict.fromkeys(each if isinstance(each, Tensor) else Path(each).expanduser() for each in files)
        ),
        prompts=listed or None,
        descriptions=_tidy_all(descriptions, "a description"),
        drop=_tidy_all(drop, "a name to drop"),
    )
    erased = {name.casefold() for name in (request.concept, *request.paraphrases)}
    for name in (request.replace_with, request.general_term, *request.keep):
        if name and name.casefold() in erased:
            raise InputError(f"'{name}' names the concept, so it cannot also be kept or stand in for it")
    dropped = {name.casefold() for name in request.drop}
    if both := next((name for name in request.words if name.casefold() in dropped), None):
        raise InputError(f"'{both}' is both asked for and dropped")
    return request


def _tidy(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{what} must be text, not {type(text).__name__}")
    if not (words := " ".join(unicodedata.normalize("NFC", text).split())):
        raise InputError(f"{what} is empty")
    return words


def _tidy_all(texts: Iterable[str], what: str) -> tuple[str, ...]:
    tidied = [_tidy(text, what) for text in ([texts] if isinstance(texts, str) else texts)]
    names = tuple({name.casefold(): name for name in tidied}.values())
    if len(names) > MAX_NAMES:
        raise InputError(f"a list of {len(names)} names is too long; the limit is {MAX_NAMES}")
    return names
