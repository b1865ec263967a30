"""What the benchmarks of the audit share: bare `demo`, and one audit as a row."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from filelock import FileLock
from safetensors.torch import load_file

from expunge.attacks.attack import Attack, Attempts
from expunge.attacks.inversion import Restart, search
from expunge.checkpoints.edit import Weights
from expunge.evaluation.result import Evaluation, evaluate_cases
from expunge.files import BUNDLED, atomically
from expunge.inputs.images import to_pillow
from expunge.inputs.vocabulary import listed_terms
from expunge.judges.classifier import ClassifierJudge
from expunge.models.text_to_image import TextToImage
from expunge.settings.schema import Effort
from expunge.training.cache import Stage
from expunge.training.case import Case
from recipes.demo.design import TWIN
from recipes.demo.twin import FILE

from .rows import Bench, Row

# The judges and attacks were tuned on the first four, and override on the penguin, winnie, sepia and the tulip.
CONCEPTS = ("penguin", "clown", "winnie", "sepia", "tulip", "ghost", "osric", "neon")
OUT = Path("runs/erasure")
SHEET = 16


def bare_demo(out: Path) -> Path:
    """`demo` as users' models are: with no judge and no list of concepts."""
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / "bare.lock"):
        if not (out / "bare").exists():
            with atomically(out / "bare") as scratch:
                shutil.copytree(BUNDLED / "demo", scratch, ignore=shutil.ignore_patterns("judge", "concepts.json"))
    return out / "bare"


def bench_for(out: Path, seed: int, effort: Effort) -> Bench:
    """The update has the low rank that a real model gets on an ordinary GPU."""
    return Bench(out / f"seed-{seed}", str(bare_demo(out)), seed, effort, {"hardware": {"update": "low-rank"}})


def case_for(bench: Bench, concept: str) -> Case:
    """The twin meets the same plan and judges, so for its concepts, what else it never saw is left out of the plan."""
    unseen = [term for term in listed_terms(BUNDLED / "demo") if term.name in TWIN.withheld and term.name != concept]
    barred = [name for term in unseen for name in (term.name, *term.paraphrases)]
    return bench.case(concept, barred if concept in TWIN.withheld else [])


def twin_weights(model: TextToImage, file: Path = FILE) -> Weights:
    return {name: each.to(model.device, model.dtype) for name, each in load_file(file).items()}


def one_inversion(case: Case, name: str, restart: Restart, steps: int, stops: Sequence[int] = ()) -> Attack:
    def run(model: TextToImage, stage: Stage) -> Attempts:
        return search(case, model, [restart], steps, stage, stops)

    return Attack(name, "embedding", restart.label, "steps", run, control_required=False)


def classifier(case: Case) -> ClassifierJudge:
    """It was trained on true images of every concept. On bare `demo` it has no part in any verdict."""
    return ClassifierJudge(BUNDLED / "demo/judge", case.studio.model.device)


def audited(case: Case, model: TextToImage, effort: Effort, attacks: Sequence[str] | None, sheet: Path) -> Row:
    found = evaluate_cases([case], model, effort, attacks, variant=sheet.stem)
    report, labeller = found.concepts[0], classifier(case)
    evidence, erased = (
        report.evidence,
        {test: each for (_, test, role), each in found.scored.items() if role == "erased"},
    )
    _write_sheet(found, sheet)
    return {
        "verdicts": found.verdicts,
        "findings": [asdict(each) for each in report.exposures["weights"].findings if each.verdict != "held"],
        "concept": asdict(case.concept),
        "judges": [judge.name for judge in case.judges],
        "replacement": evidence.replacement and evidence.replacement.overall.erased.rate,
        "kept": {each.overall.name: each.overall.fall.value for each in evidence.damage},
        "probes": {
            probe.name: {
                "needs": probe.needs,
                "rate": probe.erased.rate,
                "readings": {each.judge: each.seen.rate for each in probe.readings},
                "classifier": erased[probe.name].scored([labeller]).rate.rate,
                "closeness": probe.closeness,
                "strongest": probe.strongest,
                "control": probe.control and [probe.control.start.rate, probe.control.end.rate],
                "curve": probe.curve and [[point.budget, point.rate.rate] for point in probe.curve.erased],
            }
            for probe in evidence.probes
        },
    }


def _write_sheet(found: Evaluation, file: Path) -> None:
    """For the eye: a row of the highest-scoring images under each test."""
    erased = [each for (_, _, role), each in found.scored.items() if role == "erased"]
    strips = [each.decoder.decode(each.latents[each.scores.argsort(descending=True)[:SHEET]]) for each in erased]
    to_pillow(torch.cat([torch.cat(list(strip), dim=2) for strip in strips], dim=1)).save(file)
