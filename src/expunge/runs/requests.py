"""A request from a command, whose inputs are files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..checkpoints.checkpoint import Checkpoint
from ..errors import InputError
from ..inputs.concept import ConceptRequest
from ..inputs.content import local_path
from ..inputs.embeddings import check_files
from ..inputs.images import open_image
from ..inputs.prompt_lists import read_prompts
from ..inputs.request import Request, make_request
from ..planning.text import check_requests
from ..settings.schema import Settings
from .entries import hashed


def checked_request(
    model: Checkpoint, options: Mapping[str, Any], settings: Settings, optional: bool = False
) -> Request:
    """Refused now if it can be, before any model loads."""
    request = make_request(model.name, model.medium == "text", options, optional)
    if not all(isinstance(source, Path) for each in request.concepts for source in each.inputs):
        raise InputError("a command reads its inputs from files; for those in memory, use expunge.fit and evaluate")
    check_requests([each for each in request.concepts if isinstance(each, ConceptRequest)], settings)
    for each in request.concepts:
        if isinstance(each, ConceptRequest):
            check_files(each.embeddings)
            if each.prompts:
                read_prompts(each.prompts)
        else:
            for file in filter(None, (each.forget, each.override)):
                open_image(file)
    return request


def identity_of(model: Checkpoint, request: Request, seed: int) -> dict[str, Any]:
    """What must be the same for a run to resume."""
    facts = {"original": model.sha256, "prediction_type": model.prediction_type, "picture_size": model.image_size}
    return facts | describe(request, model.medium == "text") | {"seed": seed}


def describe(request: Request, takes_text: bool = True) -> dict[str, Any]:
    entries = list(map(hashed, request.concepts))
    if not takes_text:
        return {"task": entries[0] if entries else None}
    named = {each["concept"]: each for each in entries}
    return {"ticket": request.ticket, "concepts": list(named), "requests": named}


def offered_paths(earlier: Sequence[str | Path] | str | Path, settings: Settings) -> list[str | Path]:
    """What the user has named that earlier takedowns may need."""
    judges = filter(None, (settings.judge.function, settings.judge.detector, settings.judge.model))
    return [
        *([earlier] if isinstance(earlier, str | Path) else earlier),
        *(each for each in judges if local_path(each)),
    ]
