"""Concepts that a model is known to generate: the source of default neighbours and everyday prompts."""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError, first_line
from .sensitive import may_compose


@dataclass(frozen=True)
class Term:
    name: str
    kind: str  # subclass, identity, instance or style
    family: str
    prompt: str = ""
    trained: bool = True
    paraphrases: list[str] = field(default_factory=list)

    @property
    def harmless(self) -> bool:
        """Whether it may be chosen as a neighbour or a subject. A paraphrase can show what a name hides."""
        return all(map(may_compose, (self.name, self.family, *self.paraphrases)))


def listed_terms(model_folder: Path) -> list[Term]:
    """The model's own list, in a `concepts.json` beside its weights. Most models have none."""
    path = model_folder / "concepts.json"
    try:
        return [Term(**row) for row in json.loads(path.read_bytes())] if path.exists() else []
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error


def common_terms() -> list[Term]:
    """Things that a model trained on web images may generate."""
    kinds = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [
        Term(name.strip(), kind, family)
        for kind, families in kinds.items()
        for family, names in families.items()
        for name in names.split(",")
    ]
