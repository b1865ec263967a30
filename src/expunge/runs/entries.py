"""Requests as a ledger holds them, with hashes in place of files, and back again."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..inputs.concept import ConceptRequest, make_concept_request
from ..inputs.content import content_hash
from ..inputs.images import ENDINGS, image_files
from ..inputs.request import Request
from ..inputs.task import STOCK, ViewRequest, make_view_request
from ..planning import AnyCase
from ..records.ledger import Takedown
from ..settings.layers import Changes
from ..training.case import Case
from .takedowns import Records

LATER_KEYS = ("descriptions", "drop")
type Entry = dict[str, Any]
type Asked = ConceptRequest | ViewRequest


def hashed(asked: Asked) -> Entry:
    def stored(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(stored, value))
        return content_hash(value) if isinstance(value, Path) else value

    # A comparison's cells are known by this, so what format 1 lacks is left out while it is empty.
    unused = {"settings", "defence", *(name for name in LATER_KEYS if not getattr(asked, name, None))}
    return {name: stored(value) for name, value in vars(asked).items() if name not in unused}


def entry_of(asked: Asked, case: AnyCase) -> Entry:
    """With what the run chose, so that a later one erases and audits the same thing."""
    entry = hashed(asked) | {"name": case.concept.name}
    if isinstance(case, Case):
        chosen = case.concept
        entry |= {"replace_with": chosen.replacement, "general_term": chosen.general_term, "kind": chosen.kind}
        entry |= {"sexual": chosen.sexual}
    return entry


def erased_elsewhere(takedowns: Sequence[Takedown], request: Request, records: Records) -> list[Any]:
    """The names of a ledger's other concepts or, as far as they can be found, the images of its other objects."""
    entries = [entry for _, entry in _others(takedowns, request)]
    names = [
        name for each in entries if "concept" in each for name in (each["concept"], each["name"], *each["paraphrases"])
    ]
    if not (objects := {each["forget"] for each in entries if "forget" in each}):
        return list(dict.fromkeys(names))
    noted = [Path(each) for digest in objects for each in records.candidates(digest)]
    retained = [file for folder in (STOCK, *filter(Path.is_dir, request.files)) for file in image_files(folder)]
    images = (file for file in (*noted, *retained) if file.is_file() and file.suffix.lower() in ENDINGS)
    return [file for file in images if content_hash(file) in objects]


def earlier_request(takedowns: Sequence[Takedown], request: Request, records: Records, own_judge: bool) -> Request:
    """The ledger's concepts, less those that `request` names anew. With `own_judge`, the user has chosen theirs."""
    latest = {entry.get("forget", entry["name"]): (takedown, entry) for takedown, entry in _others(takedowns, request)}
    concepts: list[Asked] = []
    for takedown, entry in latest.values():
        if "forget" in entry:
            concepts.append(_view_request(entry, records))
        else:
            settings = _recorded(takedown, entry, records, own_judge)
            concepts.append(replace(_concept_request(entry, records), settings=settings, defence=takedown.method))
    erased = [*(name for _, entry in _others(takedowns, Request()) for name in _names(entry)), *_named(request)]
    return Request([_without(each, erased) for each in concepts])


def audited_in(takedowns: Sequence[Takedown], request: Request, records: Records, own_judge: bool) -> Request:
    """`request` for a model with this ledger: nothing erased is to be kept, and each concept is as recorded."""
    erased = [name for _, entry in _others(takedowns, request) for name in _names(entry)]
    concepts = []
    for asked in request.concepts:
        own = [(takedown, e) for takedown in takedowns for e in takedown.concepts if _is_named(e, Request([asked]))]
        if own and isinstance(asked, ConceptRequest):
            takedown, entry = own[-1]
            asked = replace(asked, settings=_recorded(takedown, entry, records, own_judge))
            if not asked.replace_with:
                asked = replace(asked, replace_with=entry["replace_with"], defence=takedown.method)
        concepts.append(_without(asked, erased))
    return replace(request, concepts=concepts)


def _others(takedowns: Sequence[Takedown], request: Request) -> list[tuple[Takedown, Entry]]:
    return [(takedown, entry) for takedown in takedowns for entry in takedown.concepts if not _is_named(entry, request)]


def _is_named(entry: Entry, request: Request) -> bool:
    if "forget" in entry:
        return any(hashed(each).get("forget") == entry["forget"] for each in request.concepts)
    return not set(_names(entry)).isdisjoint(_named(request))


def _names(entry: Entry) -> list[str]:
    return [entry.get("concept", "").casefold(), entry["name"].casefold()]


def _named(request: Request) -> list[str]:
    return [each.concept.casefold() for each in request.concepts if isinstance(each, ConceptRequest)]


def _concept_request(entry: Entry, records: Records) -> ConceptRequest:
    owner = f"for '{entry['name']}'"
    return make_concept_request(
        entry["concept"],
        **{key: entry[key] for key in ("replace_with", "keep", "paraphrases", "general_term", "kind")},
        **{key: entry.get(key, ()) for key in LATER_KEYS},
        images=entry["images"] and records.find(entry["images"], f"the images {owner}"),
        embeddings=[records.find(digest, f"an embedding {owner}") for digest in entry["embeddings"]],
        prompts=entry["prompts"] and records.find(entry["prompts"], f"the prompts {owner}"),
    )


def _view_request(entry: Entry, records: Records) -> ViewRequest:
    files = {
        role: entry[role] and records.find(entry[role], f"what was given as --{role} for '{entry['name']}'")
        for role in ("forget", "override", "remain")
    }
    return make_view_request(**files, angles=entry["angles"], override_angle=entry["override_angle"])


def _recorded(takedown: Takedown, entry: Entry, records: Records, own_judge: bool) -> Changes:
    judge = {} if own_judge else records.judge(takedown.settings.get("judge", {}), entry["name"])
    return {"judge": judge, "sensitive": {"sexual": True} if entry.get("sexual") else {}}


def _without(asked: Asked, erased: Sequence[str]) -> Asked:
    """What has been erased since can be neither kept nor a replacement."""
    if not isinstance(asked, ConceptRequest):
        return asked

    def kept(words: str | None) -> str | None:
        return words if words and words.casefold() not in erased else None

    keep = tuple(filter(kept, asked.keep))
    if asked.replace_with and not kept(asked.replace_with):  # then nothing in particular is to stand in for it
        asked = replace(asked, replace_with=None, defence="")
    return replace(asked, keep=keep, general_term=kept(asked.general_term))
