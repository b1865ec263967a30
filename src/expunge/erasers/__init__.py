"""The methods. Each is a function from the cases of one run to an edit."""

from dataclasses import fields

from ..errors import InputError
from ..plugins import is_plugin, load_plugin
from ..settings.schema import MEDIA, Family, Medium, Settings
from . import advunlearn, ca, duo, esd, mace, override, race, sfd, spm, stereo, suma, uce
from .erasure import Eraser, in_turn

ERASERS: dict[Medium, dict[str, Eraser]] = {
    "text": {
        "override": override.erase,
        "suma": suma.erase,
        "suma-push": suma.push,
        "ca": in_turn(ca.erase),
        "esd": in_turn(esd.erase),
        "uce": uce.erase,
        "mace": mace.erase,
        "spm": in_turn(spm.erase),
        "race": in_turn(race.erase),
        "advunlearn": in_turn(advunlearn.erase),
        "stereo": in_turn(stereo.erase),
        "duo": in_turn(duo.erase),
    },
    "views": {"override": override.erase_views, "sfd": sfd.erase},
}


def sections_read(method: str) -> tuple[str, ...]:
    """Of the settings. A plug-in may read any."""
    if is_plugin(method):
        return tuple(section.name for section in fields(Settings))
    suma = "suma", "ca", "inversion", "esd", "uce"
    return {"suma": suma, "suma-push": suma, "race": ("race", "esd"), "sfd": ("sfd", "skipping")}.get(method, (method,))


def find_eraser(method: str, family: Family) -> Eraser:
    if is_plugin(method):
        return load_plugin(method)
    if method not in (known := ERASERS[MEDIA[family]]):
        raise InputError(f"there is no method called '{method}' for this model; choose from {', '.join(known)}")
    return known[method]
