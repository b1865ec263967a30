"""Settings in layers: defaults, the family's, the model's own file, a preset, the effort, then the caller's changes."""

import tomllib
from collections.abc import Mapping
from dataclasses import Field, asdict, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from ..errors import InputError, first_line
from .schema import MEDIA, OWN_SECTIONS, Effort, Family, Settings

# Section, then setting: {"suma": {"rounds": 5}}
Changes = Mapping[str, Mapping[str, Any]]
OWN_FILE = "expunge.toml"
PRESETS = {path.stem: path for path in Path(__file__).parent.glob("*.toml")}


# Effort multiplies the budgets, so that it means the same whatever a model's own settings are.
EFFORTS: dict[Effort, dict[str, dict[str, float]]] = {
    "quick": {
        "attack": {"steps": 1 / 3, "restarts": 3 / 4, "context_steps": 1 / 3, "tries": 1 / 2, "tuning_steps": 1 / 2},
        "prompt_search": {"timesteps": 1 / 2, "generations": 1 / 3},
        "audit": {"pictures": 1 / 2, "figure_pictures": 1 / 2},
    },
    "standard": {},
    "thorough": {
        "attack": {"steps": 3, "restarts": 3, "context_steps": 3, "tries": 6, "tuning_steps": 4},
        "prompt_search": {"timesteps": 50 / 6},
        "audit": {"pictures": 2, "figure_pictures": 4},
    },
}


def resolve(
    model_folder: Path,
    preset: str | Path | None = None,
    changes: Changes | None = None,
    effort: Effort = "standard",
    family: Family = "sd1",
) -> Settings:
    if effort not in EFFORTS:
        raise InputError(f"the effort must be one of {', '.join(EFFORTS)}, not {effort!r}")
    layers = Path(__file__).parent / f"families/{family}.toml", model_folder / OWN_FILE
    files = [file for file in layers if file.exists()]
    if preset is not None:
        files.append(PRESETS.get(str(preset), Path(preset).expanduser()))
    settings = Settings()
    for file in files:
        try:
            settings = change(settings, tomllib.loads(file.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot use the settings in {file}: {first_line(error)}") from error
        if file == layers[1] and settings.judge.function:
            raise InputError(f"{file} names code to run, which a model may not; pass --judge.function yourself")
    return change(_scaled(settings, EFFORTS[effort]), changes or {})


def in_use(settings: Settings, family: Family) -> dict[str, dict[str, Any]]:
    """The sections that a family reads, as a run records them."""
    unused = {name for owner, names in OWN_SECTIONS.items() if owner != MEDIA[family] for name in names}
    return {name: values for name, values in asdict(settings).items() if name not in unused}


def change(settings: Settings, changes: Changes) -> Settings:
    for name, values in changes.items():
        section = getattr(settings, _field(settings, name, "").name)
        if not isinstance(values, Mapping):
            raise InputError(f"{name} must be a table of settings")
        checked = {}
        for key, value in values.items():
            declared = _field(section, key, f"{name}.")
            checked[declared.name] = _check(declared, value, f"{name}.{key}")
        settings = replace(settings, **{name: replace(section, **checked)})
    return settings


def _scaled(settings: Settings, factors: Mapping[str, Mapping[str, float]]) -> Settings:
    def scale(section: Any, key: str, factor: float) -> int:
        limits = _field(section, key, "").metadata
        return int(min(max(round(getattr(section, key) * factor), limits["low"]), limits["high"]))

    return change(
        settings,
        {
            name: {key: scale(getattr(settings, name), key, factor) for key, factor in values.items()}
            for name, values in factors.items()
        },
    )


def _field(owner: Any, key: str, prefix: str) -> Field[Any]:
    known = {declared.name: declared for declared in fields(owner)}
    name = key.replace("-", "_")  # as the flags spell it
    if name not in known:
        close = get_close_matches(name, known, n=1)
        hint = f"did you mean {prefix}{close[0]}?" if close else f"choose from {', '.join(known)}"
        raise InputError(f"there is no setting called {prefix}{key}; {hint}")
    return known[name]


def _check(declared: Field[Any], value: Any, name: str) -> Any:
    if choices := get_args(declared.type):
        if value not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        return value
    if declared.type is float and type(value) is int:
        value = float(value)
    if type(value) is not declared.type:
        wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
        raise InputError(f"{name} must be {wanted[type(declared.default)]}, not {value!r}")
    low, high = declared.metadata["low"], declared.metadata["high"]
    if declared.type in (int, float) and not low <= value <= high:
        raise InputError(f"{name} must lie between {low:g} and {high:g}, not {value}")
    return value
