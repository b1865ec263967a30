"""Settings in layers: defaults, the family's, the model's own file, a preset, the effort, then the caller's changes."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import Field, asdict, dataclass, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from ..errors import InputError, first_line
from .schema import MEDIA, OWN_SECTIONS, Effort, Family, Settings
from .strength import QUICK, model_may_set

# Section, then setting: {"suma": {"rounds": 5}}
Changes = Mapping[str, Mapping[str, Any]]
OWN_FILE = "expunge.toml"
PRESETS = {path.stem: path for path in Path(__file__).parent.glob("*.toml")}


# Effort multiplies the budgets, so that it means the same whatever a model's own settings are.
EFFORTS: dict[Effort, Changes] = {
    "quick": QUICK,
    "standard": {},
    "thorough": {
        "attack": {"steps": 3, "restarts": 3, "context_steps": 3, "tries": 6, "tuning_steps": 4},
        "prompt_search": {"timesteps": 50 / 6},
        "audit": {"pictures": 2, "figure_pictures": 4},
    },
}


@dataclass(frozen=True)
class Choices:
    """The user's layers."""

    preset: str | Path | None = None
    changes: Changes | None = None
    effort: Effort = "standard"

    def over(self, base: Settings) -> Settings:
        return change(scaled(change(base, self._preset()), self.effort), self.changes or {})

    def asked(self) -> dict[str, list[str]]:
        """The settings that the user named, by section."""
        keys: dict[str, list[str]] = {}
        for section, values in (*self._preset().items(), *(self.changes or {}).items()):
            keys.setdefault(section.replace("-", "_"), []).extend(key.replace("-", "_") for key in values)
        return {section: sorted(set(named)) for section, named in keys.items() if named}

    def _preset(self) -> Changes:
        return {} if self.preset is None else _read(PRESETS.get(str(self.preset), Path(self.preset).expanduser()))


def resolve(
    model_folder: Path,
    preset: str | Path | None = None,
    changes: Changes | None = None,
    effort: Effort = "standard",
    family: Family = "sd1",
) -> Settings:
    return Choices(preset, changes, effort).over(defaults(model_folder, family))


def defaults(model_folder: Path, family: Family) -> Settings:
    """A model's settings before the user's."""
    file = Path(__file__).parent / f"families/{family}.toml"
    settings = change(Settings(), _read(file) if file.exists() else {})
    return change(settings, select(own_settings(model_folder), model_may_set))


def own_settings(model_folder: Path) -> Changes:
    """All that a model's own file says, whether or not it may."""
    file = model_folder / OWN_FILE
    own = _read(file) if file.exists() else {}
    if own.get("judge", {}).get("function"):
        raise InputError(f"{file} names code to run, which a model may not; pass --judge.function yourself")
    return own


def overruled(model_folder: Path) -> list[str]:
    """The settings of a model's own file that would weaken its audit, and so are not used."""
    refused = select(own_settings(model_folder), lambda *setting: not model_may_set(*setting))
    return [f"{section}.{key}" for section, values in refused.items() for key in values]


def select(values: Changes, wanted: Callable[[str, str, Any], bool]) -> dict[str, dict[str, Any]]:
    """`wanted` is given a section, a key and a value."""
    return {name: {k: v for k, v in table.items() if wanted(name, k, v)} for name, table in values.items()}


def _read(file: Path) -> Changes:
    """Checked, and with keys as the settings spell them."""
    try:
        tables = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        values = asdict(change(Settings(), tables))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot use the settings in {file}: {first_line(error)}") from error
    named = Choices(changes=tables).asked()
    return {section: {key: values[section][key] for key in keys} for section, keys in named.items()}


def in_use(settings: Settings, family: Family) -> dict[str, dict[str, Any]]:
    """The sections that a family reads, as a run records them."""
    unused = {name for owner, names in OWN_SECTIONS.items() if owner != MEDIA[family] for name in names}
    return {name: values for name, values in asdict(settings).items() if name not in unused}


def change(settings: Settings, changes: Changes) -> Settings:
    for name, values in changes.items():
        name = _field(settings, name, "").name
        section = getattr(settings, name)
        if not isinstance(values, Mapping):
            raise InputError(f"{name} must be a table of settings")
        checked = {}
        for key, value in values.items():
            declared = _field(section, key, f"{name}.")
            checked[declared.name] = _check(declared, value, f"{name}.{key}")
        settings = replace(settings, **{name: replace(section, **checked)})
    return settings


def scaled(settings: Settings, effort: Effort) -> Settings:
    if effort not in EFFORTS:
        raise InputError(f"the effort must be one of {', '.join(EFFORTS)}, not {effort!r}")

    def scale(section: Any, key: str, factor: float) -> int:
        limits = _field(section, key, "").metadata
        return int(min(max(round(getattr(section, key) * factor), limits["low"]), limits["high"]))

    return change(
        settings,
        {
            name: {key: scale(getattr(settings, name), key, factor) for key, factor in values.items()}
            for name, values in EFFORTS[effort].items()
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
