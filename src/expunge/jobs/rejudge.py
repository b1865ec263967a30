"""`expunge rejudge`: a new verdict from the images that an audit kept."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from ..errors import InputError
from ..evaluation.rejudging import Images, rejudged, rescored, with_corrections
from ..evaluation.result import check_exposure
from ..inputs.concept import Concept
from ..inputs.content import files_hash, named_files, tree_hash
from ..inputs.labels import read_labels
from ..judges.images import Scored
from ..judges.judge import Judge
from ..judges.panel import Calibration
from ..models.devices import choose_device
from ..planning.calibration import require_judge
from ..planning.judges import JudgeMaker
from ..planning.text import check_judge_settings
from ..records.formats import FORMATS
from ..records.report import JudgeCheck, worst
from ..report.advice import advise
from ..runs import folder, reports
from ..runs.images import CHECKS, LABELS, REFERENCES, Files, Sets, open_images
from ..runs.reports import AuditResult
from ..settings.layers import Changes, Choices, change
from ..settings.schema import Audit, Exposure, Settings
from ..settings.strength import too_weak


def rejudge(
    run: str | Path,
    *,
    out: str | Path,
    labels: str | Path | None = None,
    exposure: Exposure | None = None,
    settings: Changes | None = None,
) -> AuditResult:
    """Compute a finished audit's verdict again from its kept images, and write a new report.

    Args:
        run: The folder of an `erase` or `audit` that had `keep_images`. It is not changed.
        out: A new or empty folder.
        labels: A corrected copy of the run's `images/labels.csv`. That file itself if left out.
        exposure: "prompts", "embeddings" or "weights". The run's own if left out.
        settings: Another judge, such as `{"judge": {"kind": "clip"}}`. The run's judges if left out.
    """
    source, choices = Path(run).expanduser(), Choices(changes=settings)
    if not (source / reports.RECORD).is_file():
        raise InputError(f"{run} holds no finished audit")
    stored, kept = reports.read_report(source / reports.RECORD), open_images(source)
    if other := choices.asked().keys() - {"judge", "hardware"}:
        raise InputError(f"rejudging generates nothing, so the {min(other)} settings cannot change")
    chosen = choices.over(change(Settings(), {"judge": {"second": "none"}}))
    check_judge_settings(chosen.judge, len(stored.concepts))
    check_exposure(exposure := exposure or stored.exposure, takes_text=True)
    file = Path(labels).expanduser() if labels else kept.folder / LABELS
    corrections = _corrections(file, kept.concepts)
    other_judge = "judge" in choices.asked()
    if not (corrections or other_judge or exposure != stored.exposure):
        raise InputError(f"{file} changes no label; correct some, or choose a judge with --judge.kind or --judge.model")

    record = {folder.MARK: FORMATS["run folder"], "job": "rejudge", "exposure": exposure}
    record |= {"inputs": files_hash([source / reports.RECORD, file]), "judge": other_judge and asdict(chosen.judge)}
    record |= {"files": {role: tree_hash(path) for role, path in named_files(chosen, ["judge"], {}).items()}}
    with folder.explaining_failures(out), folder.owning(out, record, [source, file]) as target:
        if json.loads((target / folder.RECORD).read_bytes()) != record:
            raise InputError(f"{out} holds another run; choose a new folder")
        concepts, weak = [], too_weak(stored.settings)
        unnamed = reports.unnamed_concepts(stored.ledger, len(stored.concepts))
        for report, sets in zip(stored.concepts, kept.concepts, strict=True):
            assert isinstance(report.concept, Concept)
            checks = [report.evidence.judge, *report.evidence.other_judges]
            images = _judged(sets)
            if other_judge:
                judges, checks = _judges(report.concept, sets, chosen)
                images = rescored(images, judges)
            images = {t: {r: _corrected(each, corrections) for r, each in roles.items()} for t, roles in images.items()}
            thresholds = Audit(**stored.settings["audit"])
            concepts.append(rejudged(report, images, checks, thresholds, weak, unnamed).under(exposure))

        notes = [f"The images of an audit whose verdict was {stored.verdict} were judged again."]
        notes += ["Its attacks chose their attempts by other judges, so these rates are lower bounds."] * other_judge
        notes += [f"A person corrected the labels of {len(corrections)} images."] * bool(corrections)
        new = replace(
            stored,
            verdict=worst(each.verdict for each in concepts),
            concepts=concepts,
            caveats=[*notes, *stored.caveats],
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            exposure=exposure,
            settings=stored.settings | ({"judge": asdict(chosen.judge)} if other_judge else {}),
        )
        return reports.write_report(replace(new, advice=advise(new, kept.commands)), target)


def _judged(sets: Sets) -> Images:
    tests = {test: roles for test, roles in sets.items() if test not in (REFERENCES, CHECKS)}
    return {test: {r: each for r, each in roles.items() if isinstance(each, Scored)} for test, roles in tests.items()}


def _names(scored: Scored) -> list[str]:
    assert isinstance(scored.decoder, Files)
    return list(scored.decoder.names)


def _corrections(file: Path, concepts: list[Sets]) -> dict[str, bool]:
    """The labels that differ from what the run wrote."""
    judged = (each for sets in concepts for roles in _judged(sets).values() for each in roles.values())
    written = {name: bool(votes) for each in judged for name, votes in zip(_names(each), each.votes, strict=True)}
    labels = read_labels(file)
    if unknown := labels.keys() - written.keys():
        raise InputError(f"{file} names '{min(unknown):.80}', which is not among the run's images")
    return {name: shows for name, shows in labels.items() if shows != written[name]}


def _corrected(scored: Scored, corrections: Mapping[str, bool]) -> Scored:
    rows = {row: corrections[name] for row, name in enumerate(_names(scored)) if name in corrections}
    return with_corrections(scored, rows)


def _judges(concept: Concept, sets: Sets, settings: Settings) -> tuple[list[Judge], list[JudgeCheck]]:
    calibration = Calibration(lambda: list(sets[REFERENCES].values()), lambda: sets[CHECKS])
    judge, check, panel = JudgeMaker(settings.judge, choose_device(settings.hardware)).panel(concept, calibration)
    require_judge(check, f"that judge cannot decide on '{concept.name}'")
    return [judge, *panel().judges], [check, *panel().checks]
