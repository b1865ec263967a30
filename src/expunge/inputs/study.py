"""A study file: which methods meet which concepts, seeds and attacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..settings.schema import Effort
from ..tables import Table, read_toml
from .concept import ConceptRequest, make_concept_request

MAX_CELLS = 10_000
MAX_QUALITY = 30_000


class ConceptSpec(Table):
    """A concept, with what `erase` takes as flags."""

    shorthand = "name"

    name: str
    group: str = ""  # concepts of one group are pooled in the tables
    replace_with: str = ""
    keep: list[str] = []
    paraphrases: list[str] = []
    general_term: str = ""
    kind: str = ""
    images: str = ""
    settings: dict[str, Any] = {}

    @property
    def request(self) -> ConceptRequest:
        given = {name: value for name, value in vars(self).items() if value and name not in ("group", "settings")}
        return make_concept_request(given.pop("name"), **given)


class MethodSpec(Table):
    """A method. `also` names other concepts to erase with each: by `first` beforehand, or else in the same run."""

    shorthand = "method"

    method: str
    label: str = ""
    preset: str = ""
    settings: dict[str, Any] = {}
    also: list[str] = []
    first: str = ""


class Quality(Table):
    pictures: int = 200
    features: str = "facebook/dinov2-small"
    clip: str = "openai/clip-vit-base-patch32"
    prompts: str = ""  # a prompt list; else the everyday subjects
    real: str = ""  # a folder of images; else the original's
    lpips: bool = False


class Study(Table):
    models: list[str]
    concepts: list[ConceptSpec]
    methods: list[MethodSpec]
    seeds: list[int] = [0]
    attacks: list[str] = ["inversion", "unlearndiff"]
    effort: Effort = "standard"
    settings: dict[str, Any] = {}
    quality: Quality = Quality()


def read_study(file: Path) -> Study:
    study = _located(read_toml(file, "study", Study.model_validate), file.parent)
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

    def within(settings: Mapping[str, Any]) -> dict[str, Any]:
        keys = ("function", "detector", "model", "masks")
        return {
            section: {k: named(v) if k in keys and isinstance(v, str) else v for k, v in values.items()}
            if isinstance(values, dict)
            else values
            for section, values in settings.items()
        }

    quality = study.quality
    return _changed(
        study,
        models=[named(model, "demo") for model in study.models],
        concepts=[_changed(each, images=path(each.images), settings=within(each.settings)) for each in study.concepts],
        methods=[
            _changed(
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
        quality=_changed(
            quality,
            features=named(quality.features, "inception"),
            clip=named(quality.clip, "demo-clip"),
            prompts=path(quality.prompts),
            real=path(quality.real),
        ),
    )


def _changed[T: Table](table: T, **values: Any) -> T:
    return table.model_copy(update=values)
