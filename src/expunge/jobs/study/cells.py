"""A study's cells: one method on one concept of one model, under one seed."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, cast

from ...attacks import find_attack
from ...checkpoints.checkpoint import Checkpoint
from ...erasers import find_eraser, sections_read
from ...errors import InputError
from ...inputs.concept import make_request
from ...inputs.content import content_hash, local_path, tree_hash
from ...inputs.study import MAX_QUALITY, Entrant, Study, Topic
from ...plugins import is_plugin, load_plugin
from ...runs import format_1
from ...settings.layers import Changes, Choices, change, defaults, select
from ...settings.schema import AUDIT_SECTIONS, Effort, Settings
from ..briefs import TextBrief
from ..preparing import check_words

ORIGINAL = Entrant("", "original")


@dataclass(frozen=True)
class Ground:
    """What the cells of one concept, model and seed share: the judge, the seeds and the original's results."""

    study: Study
    checkpoint: Checkpoint
    topic: Topic
    seed: int
    defaults: Changes  # the model's settings when the comparison began, before the study's own
    version: str  # of expunge, then

    @cached_property
    def settings(self) -> Settings:
        return settings_of(self.study, self.base, self.topic, ORIGINAL)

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
            TextBrief([self.topic.request]).describe(),
            [self.version, self.seed, self.also, asdict(quality), self.known(self.settings, AUDIT_SECTIONS)],
            [_source(name) for name in (*self.study.attacks, self.settings.judge.function, quality.features)],
            quality.prompts and Path(quality.prompts).read_bytes().hex(),
            quality.real and content_hash(Path(quality.real), MAX_QUALITY),
            *hashes,
        )


@dataclass(frozen=True)
class Cell:
    ground: Ground
    entrant: Entrant

    @cached_property
    def settings(self) -> Settings:
        return settings_of(self.ground.study, self.ground.base, self.ground.topic, self.entrant)

    @cached_property
    def key(self) -> str:
        """Of everything that decides the result. Labels do not."""
        entrant, settings = self.entrant, asdict(self.settings)
        methods = list(filter(None, (entrant.first, entrant.method)))
        read = self.ground.known(self.settings, [name for method in methods for name in sections_read(method)])
        masks = read.get("mace", {}).get("masks")
        inputs = [settings["ca"]["anchor"], masks and content_hash(Path(masks))] if methods else []
        return _digest(self.ground.key, list(map(_source, methods)), entrant.also, read, inputs)

    @property
    def place(self) -> dict[str, Any]:
        topic = self.ground.topic
        names = {"model": self.ground.checkpoint.name, "group": topic.group or topic.name, "concept": topic.name}
        return names | {"method": self.entrant.label, "seed": self.ground.seed}


def settings_of(study: Study, base: Settings, topic: Topic, entrant: Entrant) -> Settings:
    effort = cast(Effort, study.effort)
    shared, own = (
        change(Choices(preset, study.settings, effort).over(base), topic.settings)
        for preset in (None, entrant.preset or None)
    )
    own = change(own, entrant.settings)
    if unfair := next((name for name in AUDIT_SECTIONS if getattr(own, name) != getattr(shared, name)), None):
        raise InputError(f"'{entrant.label}' changes the {unfair} settings, which all methods of a study must share")
    return own


def check(study: Study, bases: list[Settings], load: bool) -> None:
    """Refuse a mistake now, and not hours later. Without `load`, no code of the user's runs."""
    methods = [name for each in study.methods for name in (each.method, each.first or each.method)]
    for name in (name for name in methods if load or not is_plugin(name)):
        find_eraser(name, "sd1")
    for name in (name for name in study.attacks if load or not is_plugin(name)):
        find_attack(name)
    for base, topic, entrant in product(bases, study.concepts, study.methods):
        check_words([topic.request, *map(make_request, entrant.also)], settings_of(study, base, topic, entrant))
        if topic.request.concept.casefold() in (make_request(name).concept.casefold() for name in entrant.also):
            raise InputError(f"'{topic.name}' is a concept of the study, so '{entrant.label}' cannot also erase it")


def _source(name: str) -> object:
    """A function of the user's is known by its file, so that editing it runs its cells again."""
    if not is_plugin(name):
        return name
    function: Callable[..., Any] = load_plugin(name)
    file = inspect.isfunction(function) and inspect.getsourcefile(function)
    return name.rpartition(":")[2], file and Path(file).read_bytes().hex()


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:20]
