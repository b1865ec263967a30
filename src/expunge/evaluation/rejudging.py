"""A finished audit's images under other judges, or with a person's corrections. No model is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..judges.images import Scored
from ..judges.judge import Judge
from ..planning.calibration import knows
from ..records.report import ConceptReport, JudgeCheck
from ..settings.schema import Audit
from .evidence import REPLACEMENT, assemble
from .scoring import Roles, only_clean
from .verdicts import IDENTICAL, OTHER_WEIGHTS, concept_report

BARELY = 1e-3  # a corrected score just crosses zero, so that the image does not seem closer than the judge found it
type Images = Mapping[str, Roles]  # by test


def rescored(images: Images, judges: Sequence[Judge]) -> Images:
    """A test whose labels the new judges do not know keeps its scores."""

    def again(test: str, roles: Roles) -> Roles:
        labels = {label for each in roles.values() for label in each.labels}
        if not (able := [judge for judge in judges if all(knows(judge, label) for label in labels)]):
            return roles
        scored = {role: each.scored(able) for role, each in roles.items()}
        return only_clean(scored) if test == REPLACEMENT else scored

    return {test: again(test, roles) for test, roles in images.items()}


def with_corrections(scored: Scored, shows: Mapping[int, bool]) -> Scored:
    """A person's word on a row overrules every judge."""
    if not shows:
        return scored
    rows, wanted = torch.tensor(list(shows)), torch.tensor(list(shows.values()))

    def overruled(scores: Tensor) -> Tensor:
        own = scores[rows]
        return scores.index_put((rows,), torch.where(wanted, own.clamp(min=BARELY), own.clamp(max=-BARELY)))

    by_judge = {name: overruled(scores) for name, scores in scored.by_judge.items()}
    return replace(scored, by_judge=by_judge, corrected=True)


def rejudged(
    stored: ConceptReport,
    images: Images,
    checks: Sequence[JudgeCheck],
    settings: Audit,
    weak: Sequence[str],
    unnamed: int,
) -> ConceptReport:
    """The curves stay as the first judges saw them, since the images behind them are not kept."""
    old = stored.evidence
    evidence = assemble(old.probes, images, checks, settings, old.given)
    report = concept_report(stored.concept, evidence, weak, unnamed, stored.earlier)
    for finding in (each for each in reversed(stored.findings) if each.name in (IDENTICAL.name, OTHER_WEIGHTS)):
        report = report.with_finding(finding)
    return report
