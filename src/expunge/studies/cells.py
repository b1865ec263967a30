"""A study's cells: one method on one concept of one model, under one seed."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from ..attacks import find_attack
from ..checkpoints.checkpoint import Checkpoint
from ..erasers import find_method
from ..errors import InputError
from ..inputs.concept import make_concept_request
from ..inputs.content import content_hash, local_path, tree_hash
from ..inputs.request import Request
from ..inputs.study import MAX_QUALITY, ConceptSpec, MethodSpec, Study
from ..planning.text import check_requests
from ..plugins import is_plugin, source_file
from ..runs import format_1
from ..runs.requests import describe
from ..settings.layers import Changes, Choices, change, defaults, select
from ..settings.schema import AUDIT_SECTIONS, Settings

ORIGINAL = MethodSpec(method="", label="original")


@dataclass(frozen=True)
class CellGroup:
    """What the cells of one concept, model and seed share: the judge, the seeds and the original's results."""

    study: Study
    checkpoint: Checkpoint
    concept_spec: ConceptSpec
    seed: int
    defaults: Changes  # the model's settings when the comparison began, before the study's own
    version: str  # of expunge, then

    @cached_property
    def settings(self) -> Settings:
        return settings_of(self.study, self.base, self.concept_spec, ORIGINAL)

    @cached_property
    def base(self) -> Settings:
        return change(defaults(self.checkpoint.home, self.checkpoint.family), self.defaults)

    def known(self, settings: Settings, sections: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Less the settings that are newer than the comparison, unless the study sets them."""
        values, base = {name: asdict(getattr(settings, name)) for name in sections}, asdict(self.base)
        kept = select(values, lambda name, key, value: key in self.defaults.get(name, {}) or value != base[name][key])
        return {name: table for name, table in kept.items() if table}

    @property
    def also(self) -> list[str]:
        """Concepts that some method erases besides, and that so are neither protected nor counted as damage."""
        return sorted({name for each in self.study.methods for name in each.also})

    @cached_property
    def key(self) -> str:
        quality, judge = self.study.quality, self.settings.judge
        folders = (local_path(name) for name in (judge.model, judge.detector, quality.features, quality.clip))
        hashes = [tree_hash(folder) for folder in folders if folder and folder.is_dir()]
        if self.version != format_1.VERSION and self.checkpoint.home_sha256:
            hashes.append(self.checkpoint.home_sha256)
        return _digest(
            self.checkpoint.sha256,
            describe(Request([self.concept_spec.request])),
            [self.version, self.seed, self.also, quality.model_dump(), self.known(self.settings, AUDIT_SECTIONS)],
            [_source(name) for name in (*self.study.attacks, self.settings.judge.function, quality.features)],
            quality.prompts and Path(quality.prompts).read_bytes().hex(),
            quality.real and content_hash(Path(quality.real), MAX_QUALITY),
            *hashes,
        )


@dataclass(frozen=True)
class Cell:
    group: CellGroup
    method_spec: MethodSpec

    @cached_property
    def settings(self) -> Settings:
        return settings_of(self.group.study, self.group.base, self.group.concept_spec, self.method_spec)

    @cached_property
    def key(self) -> str:
        """Of everything that decides the result. Labels do not."""
        method_spec, settings = self.method_spec, asdict(self.settings)
        methods = list(filter(None, (method_spec.first, method_spec.method)))
        read = self.group.known(
            self.settings,
            [name for method in methods for name in find_method(method, self.group.checkpoint.family).sections],
        )
        masks = read.get("mace", {}).get("masks")
        inputs = [settings["ca"]["anchor"], masks and content_hash(Path(masks))] if methods else []
        return _digest(self.group.key, list(map(_source, methods)), method_spec.also, read, inputs)

    @property
    def place(self) -> dict[str, Any]:
        concept_spec = self.group.concept_spec
        names = {
            "model": self.group.checkpoint.name,
            "group": concept_spec.group or concept_spec.name,
            "concept": concept_spec.name,
        }
        return names | {"method": self.method_spec.label, "seed": self.group.seed}

    @property
    def title(self) -> str:
        return "{method} on '{concept}' in {model}, seed {seed}".format_map(self.place)


def settings_of(study: Study, base: Settings, concept_spec: ConceptSpec, method_spec: MethodSpec) -> Settings:
    shared, own = (
        change(Choices(preset, study.settings, study.effort).over(base), concept_spec.settings)
        for preset in (None, method_spec.preset or None)
    )
    own = change(own, method_spec.settings)
    if unfair := next((name for name in AUDIT_SECTIONS if getattr(own, name) != getattr(shared, name)), None):
        raise InputError(
            f"'{method_spec.label}' changes the {unfair} settings, which all methods of a study must share"
        )
    return own


def check(study: Study, bases: list[Settings], load: bool) -> None:
    """Refuse a mistake now, and not hours later. Without `load`, no code of the user's runs."""
    methods = [name for each in study.methods for name in (each.method, each.first or each.method)]
    for name in (name for name in methods if load or not is_plugin(name)):
        find_method(name, "sd1")
    for name in (name for name in study.attacks if load or not is_plugin(name)):
        find_attack(name)
    for base, concept_spec, method_spec in product(bases, study.concepts, study.methods):
        settings = settings_of(study, base, concept_spec, method_spec)
        check_requests([concept_spec.request], settings)
        check_requests(list(map(make_concept_request, method_spec.also)), Settings())
        if concept_spec.request.concept.casefold() in (
            make_concept_request(name).concept.casefold() for name in method_spec.also
        ):
            raise InputError(
                f"'{concept_spec.name}' is a concept of the study, so '{method_spec.label}' cannot also erase it"
            )


def _source(name: str) -> object:
    """A function of the user's is known by its file, so that editing it runs its cells again."""
    if not is_plugin(name):
        return name
    file = source_file(name)
    return name.rpartition(":")[2], file and file.read_bytes().hex()


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:20]
