"""A text model's evidence, from its tests and their judged images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..records.report import Broken, Damage, Evidence, JudgeCheck, Probe, Strip
from ..settings.schema import Audit
from . import prompt_list, scoring
from .scoring import SIDES, Roles

REPLACEMENT = "The replacement"
NEIGHBOURS, EVERYDAY, SINCE = "Neighbours", "Everyday prompts", ", since the first model"
KEPT = (NEIGHBOURS, EVERYDAY, NEIGHBOURS + SINCE, EVERYDAY + SINCE)
ASKED = ("The name", "Paraphrases", "The general term")


def assemble(
    probes: Sequence[Probe],
    images: Mapping[str, Roles],
    checks: Sequence[JudgeCheck],
    settings: Audit,
    given: list[Strip],
) -> Evidence:
    """`images` has each test's, by name."""

    def measured(probe: Probe) -> Probe:
        own = images.get(probe.name, {})
        rates = prompt_list.measured if "erased" in own and probe.rows is not None else scoring.measured
        return replace(rates(probe, own, checks), closeness=scoring.closeness(own, images[ASKED[0]]["original"]))

    def kept(name: str, threshold: float) -> Damage:
        return scoring.damage(name, images[name]["original"], images[name]["erased"], threshold)

    # Blank images count only where both models had the same turn.
    paired = [images[name] for name in (*ASKED, prompt_list.NAME, NEIGHBOURS, EVERYDAY) if name in images]
    return Evidence(
        judge=checks[0],
        probes=list(map(measured, probes)),
        damage=[kept(name, settings.damage_line) for name in KEPT if name in images],
        broken=Broken(*(sum(int(each[side].blank.sum()) for each in paired) for side in SIDES)),
        other_judges=list(checks[1:]),
        replacement=kept(REPLACEMENT, settings.replacement_line) if REPLACEMENT in images else None,
        given=given,
    )
