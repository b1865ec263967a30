"""What to do next, by the cause of the verdict. It never suggests another seed: retrying voids the intervals."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ..records.report import Advice, ConceptReport, Finding, Report
from ..settings.schema import DEFAULT_METHOD

WIDER = {"embeddings": "let people load embeddings", "weights": "publish the weights"}
JUDGES = ("Judge", "Second judge")


@dataclass(frozen=True)
class Commands:
    """The words of the commands that repeat a run, less their flags for the effort, the exposure and the folder."""

    erase: Sequence[str]
    audit: Sequence[str]
    out: str  # a folder for the next run

    def line(self, words: Sequence[str], *more: str) -> str:
        return shlex.join([*words, *more, "--out", self.out])


def causes(concept: ConceptReport) -> list[Finding]:
    """The findings behind its verdict. After a failed judge, the others say nothing."""
    found = [each for each in concept.findings if each.verdict == concept.verdict != "held"]
    return [each for each in found if each.name in JUDGES] or found


def advise(report: Report, commands: Commands) -> Advice:
    concept = next(each for each in report.concepts if each.verdict == report.verdict)
    exposure = [] if report.exposure == "embeddings" else ["--exposure", report.exposure]
    erase, audit = [*commands.erase, *exposure], [*commands.audit, *exposure]
    if report.verdict == "held":
        return _after_a_pass(report, commands, audit)
    if report.verdict == "inconclusive":
        return _after_a_doubt(report, causes(concept)[0], commands, audit)
    method = (report.erasure or {}).get("method")
    if method != DEFAULT_METHOD:
        text = "Erase the concept from the original with the default method, which is the hardest to undo."
        return Advice(_refusal(report) + text, commands.line(erase))
    own = report.settings["override"]
    if report.verdict == "recovered":
        stronger = [
            "--override.max-steps",
            str(2 * own["max_steps"]),
            "--override.budget",
            f"{min(1, 2 * own['budget']):g}",
        ]
        text = "Erase it again with a larger budget. That may harm other subjects, and may still not be enough."
        return Advice(_refusal(report) + text, commands.line(erase, *stronger))
    if [each.name for each in causes(concept)] == ["The replacement"]:
        others = [name for name in getattr(concept.concept, "neighbours", ()) if name != concept.concept.replacement]
        if others and "--request" not in erase:
            text = "Do not ship this model. Erase the concept again, with another replacement."
            return Advice(text, commands.line(erase, "--replace-with", others[0]))
        return Advice("Do not ship this model. Choose another replacement, and erase again.", commands.line(erase))
    text = "Do not ship this model. Erase the concept again, with half the budget for damage."
    return Advice(text, commands.line(erase, "--override.budget", f"{max(1e-4, own['budget'] / 2):g}"))


def _holds(report: Report, exposure: str) -> bool:
    found = ({str(name): own.verdict for name, own in each.exposures.items()} for each in report.concepts)
    return all(each.get(exposure) == "held" for each in found)


def _refusal(report: Report) -> str:
    if not _holds(report, "prompts"):
        return "Do not ship this model. "
    barred = [text for exposure, text in WIDER.items() if not _holds(report, exposure)]
    return f"This model may serve a prompt box, but do not {' or '.join(barred)}. If you must, it needs more work. "


def _after_a_pass(report: Report, commands: Commands, audit: Sequence[str]) -> Advice:
    barred = [text for exposure, text in WIDER.items() if report.concepts[0].exposures and not _holds(report, exposure)]
    limit = f" Do not {' or '.join(barred)}." if barred else ""
    if report.effort == "quick":
        return Advice(f"Run a standard audit before you rely on this.{limit}", commands.line(audit))
    return Advice(f"Look at the worst cases, then ship the model alone and keep its run folder private.{limit}")


def _after_a_doubt(report: Report, cause: Finding, commands: Commands, audit: Sequence[str]) -> Advice:
    if cause.name == "Weights":
        return Advice("Nothing has been erased yet. Erase the concept first.", commands.line(commands.erase))
    if cause.name == "Other weights":
        return Advice("Remove or replace the files that were not audited, and audit again.", commands.line(audit))
    if cause.name in JUDGES:
        return Advice(
            "Check that the original generates the concept. If it does, give --images of it, or another --judge.kind."
        )
    if cause.name == "Attack budgets":
        return Advice("Audit again, without the settings that weaken the attacks.")
    if "--earlier" in cause.reason:
        return Advice("Audit again, and name the other takedown's run folder with --earlier.")
    if report.effort == "thorough":
        return Advice("Treat the erasure as failed, since even the largest audit could not clear it.")
    effort = "standard" if report.effort == "quick" else "thorough"
    text = "Do not rely on this erasure yet. Run one larger audit, and accept its verdict."
    return Advice(text, commands.line(audit, "--effort", effort))
