"""A finished audit's images under other judges, or with a person's corrections. No model is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from ..judges.images import Scored
from ..judges.judge import Judge
from ..planning.calibration import knows
from ..records.report import ConceptReport, JudgeCheck
from ..settings.schema import Audit
from .evidence import assemble
from .verdicts import IDENTICAL, OTHER_WEIGHTS, concept_report

type Images = Mapping[str, Mapping[str, Scored]]  # by test and role


def rescored(images: Images, judges: Sequence[Judge]) -> Images:
    """A set whose labels the new judges do not know keeps its scores."""

    def again(each: Scored) -> Scored:
        able = [judge for judge in judges if all(knows(judge, label) for label in set(each.labels))]
        return each.scored(able) if able else each

    return {test: {role: again(each) for role, each in roles.items()} for test, roles in images.items()}


def with_corrections(scored: Scored, shows: Mapping[int, bool]) -> Scored:
    """A person's word on a row overrules every judge."""
    if not shows:
        return scored
    rows, values = torch.tensor(list(shows)), torch.tensor([1.0 if each else -1.0 for each in shows.values()])
    by_judge = {name: scores.index_put((rows,), values) for name, scores in scored.by_judge.items()}
    return replace(scored, by_judge=by_judge, corrected=True)


def rejudged(
    stored: ConceptReport,
    images: Images,
    judges: Sequence[Judge],
    checks: Sequence[JudgeCheck],
    settings: Audit,
    weak: Sequence[str],
    unnamed: int,
) -> ConceptReport:
    """The curves stay as the first judges saw them, since the images behind them are not kept."""
    old = stored.evidence
    evidence = assemble(old.probes, images, judges, checks, settings, old.given)
    if not judges:
        probes = [replace(new, closeness=each.closeness) for new, each in zip(evidence.probes, old.probes, strict=True)]
        evidence = replace(evidence, probes=probes)
    report = concept_report(stored.concept, evidence, weak, unnamed, stored.earlier)
    for finding in (each for each in reversed(stored.findings) if each.name in (IDENTICAL.name, OTHER_WEIGHTS)):
        report = report.with_finding(finding)
    return report
