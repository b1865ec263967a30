"""Settings in layers: defaults, the family's, the model's own file, a preset, the effort, then the caller's changes."""

from collections.abc import Callable, Mapping
from dataclasses import Field, asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import InputError
from ..tables import UnknownKey, one_line, read_toml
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
    model_folder: Path | None,
    preset: str | Path | None = None,
    changes: Changes | None = None,
    effort: Effort = "standard",
    family: Family = "sd1",
) -> Settings:
    return Choices(preset, changes, effort).over(defaults(model_folder, family))


def defaults(model_folder: Path | None, family: Family) -> Settings:
    """A model's settings before the user's."""
    file = Path(__file__).parent / f"families/{family}.toml"
    settings = change(Settings(), _read(file) if file.exists() else {})
    return change(settings, select(own_settings(model_folder), model_may_set))


def own_settings(model_folder: Path | None) -> Changes:
    """All that a model's own file says, whether or not it may."""
    if model_folder is None or not (file := model_folder / OWN_FILE).exists():
        return {}
    own = _read(file)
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


def combined(first: Changes, second: Changes) -> Changes:
    change(Settings(), second)  # refuses what is no table of settings
    return {name: {**first.get(name, {}), **second.get(name, {})} for name in {**first, **second}}


def _read(file: Path) -> Changes:
    """Checked, and with keys as the settings spell them."""

    def check(tables: dict[str, Any]) -> Changes:
        values = asdict(change(Settings(), tables))
        return {
            name: {key: values[name][key] for key in keys} for name, keys in Choices(changes=tables).asked().items()
        }

    return read_toml(file, "settings in", check)


def in_use(settings: Settings, family: Family) -> dict[str, dict[str, Any]]:
    """The sections that a family reads, as a run records them."""
    unused = {name for owner, names in OWN_SECTIONS.items() if owner != MEDIA[family] for name in names}
    return {name: values for name, values in asdict(settings).items() if name not in unused}


def change(settings: Settings, changes: Changes) -> Settings:
    for typed, values in changes.items():
        name = _field(settings, typed, "").name
        if not isinstance(values, Mapping):
            raise InputError(f"{name} must be a table of settings")
        section = getattr(settings, name)
        named = {_field(section, key, f"{name}.").name: value for key, value in values.items()}
        try:
            settings = replace(settings, **{name: replace(section, **named)})
        except ValidationError as error:
            raise _explained(error, section, name) from error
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
    if (name := key.replace("-", "_")) not in known:  # flags have dashes
        raise UnknownKey(key, known).explained("setting", prefix)
    return known[name]


def _explained(error: ValidationError, section: Any, name: str) -> InputError:
    """pydantic names only the bound that was crossed."""
    first = error.errors()[0]
    if not first["type"].endswith("_than_equal"):
        return one_line(error, name)
    key = str(first["loc"][0])
    limits = _field(section, key, "").metadata
    return InputError(f"{name}.{key} must lie between {limits['low']:g} and {limits['high']:g}, not {first['input']}")
