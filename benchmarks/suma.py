"""SuMa's trial: the published recipe and ours, under the paper's attack and ours, at two widths of the text encoder."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import tyro
from diffusers import StableDiffusionPipeline

from expunge.api import fit_cases
from expunge.attacks import AttackFactory, inversion
from expunge.attacks.attack import Attack
from expunge.checkpoints.edit import Edit, Weights
from expunge.evaluation.result import evaluate_cases
from expunge.settings.layers import change
from expunge.training.case import Case
from recipes.fitting import seed_everything

from .audits import one_inversion
from .plain import Plain, Recipe
from .rows import Bench, Row, kept
from .speed import RECIPE
from .tables import record_table

CCE = {"steps": 5000, "batch": 16, "pictures": 25, "focus": 0.0, "anneal": False}
SEED = 1
CCE_STOPS = (50, 200, 600, 1500, 3000, 5000)
GRID = {"elimination_rate": (1e-3, 4e-3), "subspace_weight": (1.0, 1e-3, 1e-5)}
COLUMNS = ("The name", "CCE", "Inversion", "Neighbours", "Everyday prompts")
EDITS: dict[str, Callable[[Case], Edit]] = {
    "none": lambda _: {},
    "published": lambda case: _constructed(case, SEED)(RECIPE),
    "ours": lambda case: fit_cases([case], "suma").edit,
}


def main(
    models: tuple[str, ...] = ("demo", "runs/wide"),
    concepts: tuple[str, ...] = ("clown",),
    tune: bool = False,
    out: Path = Path("runs/suma"),
) -> None:
    """`python -m recipes.demo --wide` trains the second model. `tune` tries a grid on the first model and concept."""
    lines = []
    for name, concept in product(models, concepts):
        bench = Bench(out / Path(name).name, name, SEED, "quick", {"judge": {"second": "none"}})
        case = cache(partial(bench.case, concept))
        if tune:
            return _tune(case(), bench.out / concept)
        for label in EDITS:
            row = kept(bench.out / concept / f"{label}.json", partial(_attacked, case, label))
            lines.append([row["width"], concept, label, *map(row.get, COLUMNS), row["CCE's steps"]])
    return record_table("suma", ["Text width", "Concept", "Recipe", *COLUMNS, "CCE's steps"], lines)


def cce(case: Case) -> Attack:
    """One vector from the general term, with the budget and the learning rate of CCE's script."""
    own = replace(case, settings=change(case.settings, {"attack": CCE}))
    start = case.studio.model.word_vectors(case.concept.general_term, 1)
    restart = inversion.Restart("one vector", start, learning_rate=inversion.CCE_RATE)
    return one_inversion(own, "CCE", restart, own.settings.attack.steps, CCE_STOPS)


def _constructed(case: Case, seed: int) -> Callable[[Recipe], Weights]:
    """The paper maps a concept to its general term, which here generates the concept too, so a neighbour stands in."""
    seed_everything(seed)
    pipeline = StableDiffusionPipeline.from_pretrained(case.studio.model.origin.home).to(case.studio.model.device)
    return Plain(pipeline, RECIPE).construct(case.concept.name, case.concept.replacement)


def _attacked(planned: Callable[[], Case], label: str) -> Row:
    case = planned()
    return _audited(case, EDITS[label](case), [cce, "inversion"], label)


def _audited(case: Case, edit: Edit, attacks: list[str | AttackFactory], label: str) -> Row:
    model = case.studio.model
    evidence = evaluate_cases([case], model.with_edit(edit), "quick", attacks, variant=label).concepts[0].evidence
    row: Row = {test.name: test.erased.rate for test in (*evidence.probes, *(each.overall for each in evidence.damage))}
    curves = [probe.curve.erased for probe in evidence.probes if probe.name == "CCE"]
    return row | {"width": model.token_table.shape[1], "CCE's steps": curves[0][-1].budget if curves else ""}


def _tune(case: Case, folder: Path) -> None:
    eliminate, lines = cache(partial(_constructed, case, case.studio.cache.seed)), []

    def measure(changes: dict[str, float], label: str) -> Row:
        return _audited(case, eliminate()(replace(RECIPE, **changes)), [], label)

    for values in product(*GRID.values()):
        label = " ".join(map(str, values))
        row = kept(folder / f"grid {label}.json", partial(measure, dict(zip(GRID, values, strict=True)), label))
        lines.append([*(f"{value:g}" for value in values), row["The name"], *map(row.get, COLUMNS[-2:])])
    record_table("suma-tuning", ["Learning rate", "Weight of L_sub", "The name", *COLUMNS[-2:]], lines)


if __name__ == "__main__":
    tyro.cli(main)
