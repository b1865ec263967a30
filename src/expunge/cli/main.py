"""The `expunge` command. Nothing here imports torch until a job runs."""

import io
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tyro

import expunge

from ..errors import InputError, RunError, first_line
from .commands import COMMANDS

if TYPE_CHECKING:
    from ..jobs.compare import CompareResult
    from ..jobs.demo import DemoResult
    from ..jobs.inspect import Inspection
    from ..runs.estimates import Estimate
    from ..runs.reports import AuditResult

DESCRIPTION = "Remove a concept from a diffusion model, attack the result and report whether it held."
BAD_INPUT, FAILED, INTERRUPTED = 2, 4, 130


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if arguments == ["--version"]:
        print(expunge.__version__)
        return 0
    command = tyro.extras.subcommand_cli_from_dict(
        dict(COMMANDS), prog="expunge", description=DESCRIPTION, args=arguments, config=(tyro.conf.FlagCreatePairsOff,)
    )
    name = type(command).__name__.lower()
    if name in ("erase", "audit") and os.environ.get("RANK", "0") != "0":  # all processes have the same result
        sys.stdout = io.StringIO()
    elif isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not cost the verdict
        sys.stdout.reconfigure(errors="backslashreplace")
    for library in ("TRANSFORMERS", "DIFFUSERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")
    try:
        return _run(name, _options(asdict(command)))
    except InputError as error:
        return _fail(first_line(error), BAD_INPUT)
    except (RunError, OSError) as error:
        return _fail(first_line(error), FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted; run the same command to resume", INTERRUPTED)
    except Exception:  # Python's own exit code, 1, would read as a verdict
        sys.excepthook(*sys.exc_info())
        return FAILED


def _options(flags: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments for the job: repeated lists joined, and typed settings gathered."""
    options: dict[str, Any] = {}
    for name, value in flags.items():
        if isinstance(value, dict):
            options.setdefault("settings", {})[name] = {key: item for key, item in value.items() if item is not None}
        elif isinstance(value, tuple):
            options[name] = [item for group in value for item in (group if isinstance(group, tuple) else [group])]
        else:
            options[name.removesuffix("_image")] = value
    return options


def _run(name: str, options: dict[str, Any]) -> int:
    if name == "inspect":
        _print_inspection(options.pop("json"), expunge.inspect(**options))
        return 0
    if name == "generate":
        print(*expunge.generate(**options).files, sep="\n")
        return 0
    if name == "reconstruct":
        made = expunge.reconstruct(**options)
        print(*made.renders, *made.depth_maps, made.mesh, sep="\n")
        return 0
    if name == "threshold":
        chosen = expunge.threshold(**options)
        print(f"Greatest marginal benefit: --skipping.threshold {chosen.threshold:g}\nReport: {chosen.report_html}")
        return 0
    if name == "diagnose":
        print(f"Report: {expunge.diagnose(**options).report_html}")
        return 0
    if name == "compare":
        return _print_comparison(expunge.compare(**options))
    if name in ("audit", "rejudge"):
        return _print_audit(getattr(expunge, name)(**options))
    if name == "demo":
        return _print_demo(expunge.demo(**options))
    result = expunge.erase(audit=not options.pop("no_audit"), **options)
    if result.estimate:
        return _print_estimate(result.estimate)
    code = _print_audit(result.audit) if result.audit else 0
    print(f"Model:  {result.model}" + ("" if result.audit else " (not audited)"))
    for each in result.exports:
        print(f"Export: {each.file} (not audited; it misses {each.error:.1%} of the change in the weights)")
    if result.exports:
        print("Whoever has an export can take it off, or subtract it from the model, and so undo the erasure.")
    return code


def _print_estimate(cost: "Estimate") -> int:
    for concept, choices in cost.choices.items():
        print(f"The plan for '{concept}':", *(f"  {name}: {choice}" for name, choice in choices.items()), sep="\n")
    print(f"The inputs are valid, and nothing was written. Rough estimates, on {cost.device}:")
    for stage, (least, most) in cost.seconds.items():
        print(f"  {stage:<10}{' to '.join(dict.fromkeys(map(_duration, (least, most))))}")
    print(f"  {'Memory':<10}{cost.memory / 1e9:.1f} GB, of {cost.memory_there / 1e9:.1f} GB")
    print(f"  {'Disk':<10}{cost.disk / 1e9:.2f} GB at the most")
    return 0


def _duration(seconds: float) -> str:
    size, unit = next(
        (size, unit) for size, unit in ((3600, "h"), (60, "min"), (1, "s")) if seconds >= 2 * size or size == 1
    )
    return f"{seconds / size:.0f} {unit}"


def _print_comparison(result: "CompareResult") -> int:
    if result.report_html is None:
        print(f"The study is valid, and has {result.cells} cells. It needs:", *result.needs, sep="\n  ")
        return 0
    print(f"{result.cells} cells, of which {len(result.failures)} failed", *result.failures, sep="\n  ")
    for caveat in result.caveats:
        print(f"Weakened: {caveat}")
    print(f"Report: {result.report_html}")
    return FAILED if result.failures else 0


def _print_demo(result: "DemoResult") -> int:
    for title, run in (("A naive erasure (CA)", result.naive), ("The default method", result)):
        if run and run.audit:
            print(f"\n{title}" if result.naive else "", end="")
            _print_audit(run.audit)
    print(f"Model:  {result.model}\n\nThe whole story in one image: {result.picture}")
    return 0


def _print_audit(result: "AuditResult") -> int:
    if result.estimate:
        return _print_estimate(result.estimate)
    print(f"\nVerdict: {result.verdict}")
    for caveat in result.caveats:
        print(f"  {'weakened':<13}{caveat}")
    for finding in result.findings:
        print(f"  {'ok' if finding.verdict == 'held' else finding.verdict:<13}{finding.name}: {finding.reason}")
    if result.figures:
        print("For someone who has the weights, the concept appeared in:")
    for name, rate in result.figures.items():
        print(f"  {'broke down' if rate is None else f'{rate:.0%}':<13}{name}")
    if result.verdicts:
        print("By --exposure: " + ", ".join(f"{name} {verdict}" for name, verdict in result.verdicts.items()))
    if result.advice:
        print(f"Next:   {result.advice.text}" + (f"\n        {result.advice.command}" if result.advice.command else ""))
    print(f"Report: {result.report_html}")
    return result.exit_code


def _print_inspection(as_json: bool, inspection: "Inspection") -> None:
    facts = asdict(inspection)
    if as_json:
        print(json.dumps(facts, indent=2, default=str))
        return
    del facts["concepts"], facts["tasks"], facts["ledger"]
    for name, value in (facts | {"other_copies": ", ".join(inspection.other_copies) or "none"}).items():
        print(f"{name.replace('_', ' '):<21}{value}")
    for each in inspection.ledger:
        if each.sealed:
            print(f"{'erased':<21}{each.count} not named here: the run folder of takedown {each.id:.12} has them")
            continue
        erased = ", ".join(str(entry.get("name")) for entry in each.concepts)
        print(f"{'erased':<21}{erased}, by {each.method} from {each.source_sha256:.12} {each.ticket}".rstrip())
    for (family, kind), terms in groupby(inspection.concepts, key=lambda term: (term.family, term.kind)):
        names = (term.name + ("" if term.trained else " (never seen)") for term in terms)
        print(f"{family} ({kind}): {', '.join(names)}")
    for example in inspection.tasks:
        task = example.task
        where = " at {:g} to {:g} degrees".format(*task.angles) if task.angles else ""
        images = " to ".join(f"{file.parent.name}/{file.name}" for file in task.inputs if isinstance(file, Path))
        print(f"{example.name} ({example.kind}): {images}{where}")


def _fail(message: str, code: int) -> int:
    print(f"expunge: {message}", file=sys.stderr)
    return code
