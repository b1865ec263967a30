"""A takedown request in TOML."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, cast

from ..errors import InputError
from .concept import Kind, Request, check_count, make_request
from .tables import read_table


@dataclass(frozen=True)
class Entry:
    by_name = True
    # As the flags have them.
    synonyms: ClassVar = {"paraphrases": "aliases", "images": "pictures", "replace_with": "replacement"}

    name: str
    aliases: list[str] = field(default_factory=list)
    pictures: str = ""
    replacement: str = ""
    keep: list[str] = field(default_factory=list)
    general_term: str = ""
    kind: str = ""
    embeddings: list[str] = field(default_factory=list)
    prompts: str = ""


@dataclass(frozen=True)
class RequestFile:
    synonyms: ClassVar = {"concept": "concepts"}

    concepts: list[Entry]
    ticket: str | int = ""
    keep: list[str] = field(default_factory=list)


def read_request(file: Path) -> tuple[str, list[Request]]:
    """The ticket, and a request for each concept. Paths count from the file's own folder."""

    def path(text: str) -> Path:
        return file.parent / Path(text).expanduser()

    stored = read_table(RequestFile, file, "request")
    check_count(len(stored.concepts))
    requests = [
        make_request(
            entry.name,
            replace_with=entry.replacement or None,
            keep=[*entry.keep, *stored.keep],
            paraphrases=entry.aliases,
            general_term=entry.general_term or None,
            kind=cast(Kind, entry.kind) or None,
            images=path(entry.pictures) if entry.pictures else None,
            embeddings=map(path, entry.embeddings),
            prompts=path(entry.prompts) if entry.prompts else None,
        )
        for entry in stored.concepts
    ]
    names = [request.concept.casefold() for request in requests]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"{file} has '{twice}' twice among its concepts")
    return str(stored.ticket), requests
