"""A takedown request in TOML."""

from pathlib import Path
from typing import cast

from ..errors import InputError
from ..tables import Table, read_toml
from .concept import ConceptRequest, Kind, check_count, make_concept_request


class Entry(Table):
    shorthand = "name"
    synonyms = {"paraphrases": "aliases", "images": "pictures", "replace_with": "replacement"}  # as the flags have them

    name: str
    aliases: list[str] = []
    pictures: str = ""
    replacement: str = ""
    keep: list[str] = []
    general_term: str = ""
    kind: str = ""
    embeddings: list[str] = []
    prompts: str = ""
    descriptions: list[str] = []
    drop: list[str] = []


class RequestFile(Table):
    synonyms = {"concept": "concepts"}

    concepts: list[Entry]
    ticket: str | int = ""
    keep: list[str] = []


def read_request(file: Path) -> tuple[str, list[ConceptRequest]]:
    """The ticket, and a request for each concept. Paths count from the file's own folder."""

    def path(text: str) -> Path:
        return file.parent / Path(text).expanduser()

    stored = read_toml(file, "request", RequestFile.model_validate)
    check_count(len(stored.concepts))
    requests = [
        make_concept_request(
            entry.name,
            replace_with=entry.replacement or None,
            keep=[*entry.keep, *stored.keep],
            paraphrases=entry.aliases,
            general_term=entry.general_term or None,
            kind=cast(Kind, entry.kind) or None,
            images=path(entry.pictures) if entry.pictures else None,
            embeddings=map(path, entry.embeddings),
            prompts=path(entry.prompts) if entry.prompts else None,
            descriptions=entry.descriptions,
            drop=entry.drop,
        )
        for entry in stored.concepts
    ]
    names = [request.concept.casefold() for request in requests]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"{file} has '{twice}' twice among its concepts")
    return str(stored.ticket), requests
