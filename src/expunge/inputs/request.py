"""A whole request: words for a text model, or images for a Zero123 model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from .concept import ConceptRequest, make_concept_requests
from .request_file import read_request
from .task import ViewRequest, make_view_request

VIEW_OPTIONS = ("forget", "override", "remain", "angles", "override_angle")


@dataclass(frozen=True)
class Request:
    concepts: Sequence[ConceptRequest | ViewRequest] = ()
    ticket: str = ""

    def defended_by(self, method: str) -> "Request":
        named = [replace(each, defence=method) if isinstance(each, ConceptRequest) else each for each in self.concepts]
        return replace(self, concepts=named)

    @property
    def files(self) -> list[Path]:
        return [file for each in self.concepts for file in each.inputs if isinstance(file, Path)]


def make_request(model: str, takes_text: bool, options: Mapping[str, Any], optional: bool = False) -> Request:
    """From the options of both kinds of model, of which only its own may be given. If `optional`, there may be none."""
    given = {name: value for name, value in options.items() if value is not None and not _is_empty(value)}
    what, main = ("a text-to-image model", "concept") if takes_text else ("a Zero123 model", "forget")
    if wrong := [name for name in given if (name in VIEW_OPTIONS) == takes_text]:
        raise InputError(f"{model} is {what}, which takes --{main} and not {_flag(wrong[0])}")
    if (file := given.pop("request", None)) is not None:
        if given:
            raise InputError(f"--request says what to erase, so it cannot go with {_flag(next(iter(given)))}")
        ticket, concepts = read_request(Path(file).expanduser())
        return Request(concepts, ticket)
    if optional and not given:
        return Request()
    if main not in given:
        raise InputError(f"{model} is {what}: say what to erase with --{main}")
    return Request(make_concept_requests(given.pop(main), **given) if takes_text else [make_view_request(**given)])


def _is_empty(value: object) -> bool:
    return isinstance(value, list | tuple) and not value


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
