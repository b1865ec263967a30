"""A study file: which methods meet which concepts, seeds and attacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from .concept import Request, make_request
from .tables import read_table

MAX_CELLS = 10_000
MAX_QUALITY = 30_000
Table = dict[str, Any]


@dataclass(frozen=True)
class Topic:
    """A concept, with what `erase` takes as flags."""

    by_name = True

    name: str
    group: str = ""  # concepts of one group are pooled in the tables
    replace_with: str = ""
    keep: list[str] = field(default_factory=list)
    paraphrases: list[str] = field(default_factory=list)
    general_term: str = ""
    kind: str = ""
    images: str = ""
    settings: Table = field(default_factory=dict)

    @property
    def request(self) -> Request:
        given = {name: value for name, value in vars(self).items() if value and name not in ("group", "settings")}
        return make_request(given.pop("name"), **given)


@dataclass(frozen=True)
class Entrant:
    """A method. `also` names other concepts to erase with each: by `first` beforehand, or else in the same run."""

    by_name = True

    method: str
    label: str = ""
    preset: str = ""
    settings: Table = field(default_factory=dict)
    also: list[str] = field(default_factory=list)
    first: str = ""


@dataclass(frozen=True)
class Quality:
    pictures: int = 200
    features: str = "facebook/dinov2-small"
    clip: str = "openai/clip-vit-base-patch32"
    prompts: str = ""  # a prompt list; else the everyday subjects
    real: str = ""  # a folder of pictures; else the original's
    lpips: bool = False


@dataclass(frozen=True)
class Study:
    models: list[str]
    concepts: list[Topic]
    methods: list[Entrant]
    seeds: list[int] = field(default_factory=lambda: [0])
    attacks: list[str] = field(default_factory=lambda: ["inversion", "unlearndiff"])
    effort: str = "standard"
    settings: Table = field(default_factory=dict)
    quality: Quality = field(default_factory=Quality)


def read_study(file: Path) -> Study:
    study = _located(read_table(Study, file, "study"), file.parent)
    lists: dict[str, Sequence[object]] = {"models": study.models, "seeds": study.seeds, "attacks": study.attacks}
    lists |= {"concepts": [each.request.concept.casefold() for each in study.concepts]}
    lists |= {"methods": ["original", *(each.label for each in study.methods)]}
    for name, items in lists.items():
        if not getattr(study, name) and name != "attacks":
            raise InputError(f"{file} lists no {name}")
        if len(set(items)) < len(items):
            ((twice, _),) = Counter(items).most_common(1)
            raise InputError(
                f"{file} has '{twice}' twice among its {name}" + "; give each a label" * (name == "methods")
            )
    if (cells := len(study.models) * len(study.concepts) * len(study.seeds) * len(study.methods)) > MAX_CELLS:
        raise InputError(f"{file} makes {cells} cells; the limit is {MAX_CELLS}")
    if study.quality.pictures and not 8 <= study.quality.pictures <= MAX_QUALITY:
        raise InputError(f"quality.pictures must be 0, or lie between 8 and {MAX_QUALITY}")
    if lone := next((each for each in study.methods if each.first and not each.also), None):
        raise InputError(f"'{lone.label}' has a first method, but no concepts in 'also' for it to erase")
    return study


def _located(study: Study, folder: Path) -> Study:
    """Paths count from the study's own folder."""

    def path(text: str) -> str:
        return text and str(folder / Path(text).expanduser())

    def named(text: str, *builtin: str) -> str:
        """A name that may be a path, or a function in a file."""
        file, _, function = text.rpartition(":")
        if file.endswith(".py"):
            return f"{path(file)}:{function}"
        return path(text) if text and text not in builtin and Path(path(text)).exists() else text

    def code(text: str) -> str:
        return named(text) if ":" in text else text

    def within(settings: Mapping[str, Any]) -> Table:
        keys = ("function", "detector", "model", "masks")
        return {
            section: {k: named(v) if k in keys and isinstance(v, str) else v for k, v in values.items()}
            if isinstance(values, dict)
            else values
            for section, values in settings.items()
        }

    quality = study.quality
    return replace(
        study,
        models=[named(model, "demo") for model in study.models],
        concepts=[replace(each, images=path(each.images), settings=within(each.settings)) for each in study.concepts],
        methods=[
            replace(
                each,
                label=each.label or each.method,
                method=code(each.method),
                first=code(each.first),
                preset=named(each.preset, "paper"),
                settings=within(each.settings),
            )
            for each in study.methods
        ],
        attacks=list(map(code, study.attacks)),
        settings=within(study.settings),
        quality=replace(
            quality,
            features=named(quality.features, "inception"),
            clip=named(quality.clip, "demo-clip"),
            prompts=path(quality.prompts),
            real=path(quality.real),
        ),
    )
