"""The methods. Each module has its loss, its schedule and its cost."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from ..errors import InputError
from ..plugins import is_plugin, load_plugin
from ..settings.schema import MEDIA, Family, Medium, Settings
from . import advunlearn, ca, distil, duo, esd, mace, override, race, sfd, spm, stereo, suma, uce
from .erasure import Erasure, Method

METHODS: dict[Medium, dict[str, Method]] = {
    "text": {
        "override": override.METHOD,
        "distil": distil.METHOD,
        "suma": suma.METHOD,
        "suma-push": suma.PUSHING_METHOD,
        "ca": ca.METHOD,
        "esd": esd.METHOD,
        "uce": uce.METHOD,
        "mace": mace.METHOD,
        "spm": spm.METHOD,
        "race": race.METHOD,
        "advunlearn": advunlearn.METHOD,
        "stereo": stereo.METHOD,
        "duo": duo.METHOD,
    },
    "views": {"override": override.VIEW_METHOD, "sfd": sfd.METHOD},
}


def find_method(method: str | Callable[..., Any], family: Family) -> Method:
    if callable(method) or is_plugin(method):
        return _own_method(method if callable(method) else load_plugin(method))
    if method not in (known := METHODS[MEDIA[family]]):
        raise InputError(f"there is no method called '{method}' for this model; choose from {', '.join(known)}")
    return known[method]


def _own_method(function: Callable[..., Any]) -> Method:
    """The user's function may read any setting, and may return a bare edit."""

    def erase(cases: Sequence[Any]) -> Erasure:
        result = function(cases)
        erasure = Erasure(result) if isinstance(result, Mapping) else result
        if not isinstance(erasure, Erasure):
            raise InputError(f"a method must return an Erasure or a dictionary of tensors, not {type(result).__name__}")
        if unknown := erasure.edit.keys() - cases[0].studio.model.all_weights().keys():
            raise InputError(f"the method changed {min(unknown)}, which the model does not have")
        return erasure

    return Method(erase, tuple(section.name for section in fields(Settings)))
