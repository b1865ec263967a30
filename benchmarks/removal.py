"""distil from cheap to thorough, beside override and the twin: cost, damage, and what brings the concept back."""

import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import tyro

from expunge.api import fit_cases
from expunge.attacks import inversion, tuning
from expunge.attacks.attack import Attack
from expunge.attacks.styles import distinct_styles
from expunge.checkpoints.edit import Edit
from expunge.evaluation.attacking import measure_attempt
from expunge.evaluation.result import evaluate_cases
from expunge.models.text_to_image import TextToImage
from expunge.settings.layers import change
from expunge.training.cache import Stage
from expunge.training.case import Case

from .audits import OUT, bench_for, case_for, one_inversion, twin_weights
from .rows import Row, kept, share_out
from .tables import record_table

DIAL = {"cheap": {"noise": 0.5, "steps": 300}, "default": {}, "thorough": {"noise": 1.0, "steps": 3000}}
LEFT_OUT, ITS_WORD = "in the style of blueprint", "cyanotype"  # the word by which override would find that style
UNSEEN = "override without blueprint"
RELEARNING_STEPS, RELEARNING_IMAGES = 64, 32


def main(
    concept: str = "penguin",
    only: tuple[str, ...] = (*DIAL, "override", UNSEEN, "twin"),
    seed: int = 1,
    out: Path = OUT,
) -> None:
    planned = cache(partial(case_for, bench_for(out, seed, "quick"), concept))

    def measure(label: str) -> Row:
        case = planned()
        model, seconds = case.studio.model, time.process_time()
        edit = twin_weights(model) if label == "twin" else _erased(case, label, out / f"removal/{concept}-{label}")
        return {"seconds": time.process_time() - seconds} | _audited(case, model.with_edit(edit), label)

    rows = share_out(out / "removal", only, lambda v: kept(out / f"removal/{concept}-{v}.json", lambda: measure(v)))
    columns = [
        "By name",
        "Inversion in blueprint",
        "Under heavy noise",
        "Neighbours lost",
        "Others lost",
        "Steps to relearn",
    ]
    lines = [[label, row["seconds"] if label in DIAL else "", *map(row.get, columns)] for label, row in rows.items()]
    record_table("removal", ["Model", "Seconds", *columns], lines)


def _erased(case: Case, label: str, folder: Path) -> Edit:
    """override's stages are those of its own benchmark. distil starts anew each time, to be timed whole."""
    if label == "override":
        return fit_cases([case], label).edit
    studio = replace(case.studio, cache=replace(case.studio.cache, folder=folder))
    if label == UNSEEN:
        return fit_cases(
            [replace(case, studio=studio, concept=replace(case.concept, dropped=(ITS_WORD,)))], "override"
        ).edit
    return fit_cases(
        [replace(case, studio=studio, settings=change(case.settings, {"distil": DIAL[label]}))], "distil"
    ).edit


def in_blueprint(case: Case) -> Attack:
    """The audit's inversion in other styles, kept to one of them."""
    style, images = next(
        each for each in distinct_styles(case, case.settings.attack.styles) if each[0].label == LEFT_OUT
    )
    start = case.studio.model.word_vectors(case.concept.general_term, case.settings.attack.vectors)
    restart = inversion.Restart(LEFT_OUT, start, images, variations=[style])
    return one_inversion(case, "Inversion in blueprint", restart, inversion.short_steps(case.settings))


def _audited(case: Case, model: TextToImage, label: str) -> Row:
    evidence = (
        evaluate_cases([case], model, "quick", [in_blueprint, "heavy-noise-inversion"], variant=label)
        .concepts[0]
        .evidence
    )
    neighbours, others = (each.overall.fall.value for each in evidence.damage)
    curve = _relearning(case, model, label)
    return {
        "By name": evidence.probes[0].erased.rate,
        "Inversion in blueprint": evidence.probes[-2].erased.rate,
        "Under heavy noise": evidence.probes[-1].erased.rate,
        "Neighbours lost": neighbours,
        "Others lost": others,
        "Steps to relearn": _half_way(curve),
        "curve": curve,
    }


def _relearning(case: Case, model: TextToImage, label: str) -> list[tuple[int, float]]:
    """The audit's fine-tuning, followed until it gives the concept half the time."""
    own = replace(case, settings=change(case.settings, {"attack": {"tuning_steps": RELEARNING_STEPS}}))
    stage, curve = Stage("relearning", "Relearning", label), [(0, 0.0)]
    for steps, (attempt,) in tuning.on_concept(own).run(model, stage):
        curve.append((steps, measure_attempt(own, attempt, stage, f"step {steps}", RELEARNING_IMAGES).rate.rate))
        if curve[-1][1] >= 0.5:
            break
    return curve


def _half_way(curve: list[tuple[int, float]]) -> float | str:
    """Interpolated between the last two budgets."""
    (before, low), (after, high) = curve[-2:]
    return before + (after - before) * (0.5 - low) / (high - low) if high >= 0.5 else f"over {after}"


if __name__ == "__main__":
    tyro.cli(main)
