"""`make bench`: whole jobs on the bundled models, beside the published recipes, with the audit of each result."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean

import torch
import tyro
from diffusers import StableDiffusionPipeline
from safetensors.torch import save_file

import expunge
from expunge.attacks import inversion
from expunge.checkpoints.opening import open_checkpoint
from expunge.evaluation.attacking import measure as measured
from expunge.evaluation.result import evaluate_cases
from expunge.files import BUNDLED, write_text
from expunge.jobs import erase as _  # noqa: F401  (imports are not timed)
from expunge.models.devices import choose_device
from expunge.models.loading import load_model
from expunge.models.sampling import SampleBatch
from expunge.models.text_to_image import SoftPrompt, TextToImage
from expunge.settings.schema import Hardware
from expunge.training.cache import Stage
from expunge.training.case import Case

from . import tasks
from .costs import apart, now
from .plain import Plain, Recipe
from .rows import Bench, Row, kept
from .tables import record_table

# The published budgets, with rates that suit the demo. `suma --tune` chose the elimination's rate and L_sub's weight.
RECIPE = Recipe(
    guidance=2.0,
    sampling_batch=50,
    ablation_rate=2e-4,
    inversion_rate=0.1,
    elimination_rate=1e-3,
    subspace_weight=1e-3,
    esd_rate=3e-5,
)
CCE_RATE = 0.3  # the best of 0.1, 0.3 and 1
ESD = {"steps": RECIPE.esd_steps, "batch": 1, "rollout": RECIPE.rollout, "rate": RECIPE.esd_rate, "bank": 20}
OURS = {"suma": {"method": "suma"}, "default": {}, "esd": {"method": "esd", "settings": {"esd": ESD}}}
BASELINES = {"suma": "suma", "default": "suma", "esd": "esd"}
RECOVERY, CHECKED = 0.9, 100
STOPS = sorted({round(1.25**power) for power in range(31)})  # steps at which an inversion's recovery is looked at
SHOWN = ("The name", "Inversion", "Neighbours", "Everyday prompts", "Held-out angles", "Remain SSIM drop")


def main(
    concepts: tuple[str, ...] = ("ghost",),
    task: str = "cat",
    only: tuple[str, ...] = (*OURS, "inversion", "views"),
    seed: int = 1,
    out: Path = Path("runs/bench"),
    resume: bool = False,
) -> None:
    """Times are means over `concepts`. With `resume`, finished jobs in `out` are reused."""
    if not resume:
        shutil.rmtree(out / "jobs", ignore_errors=True)
    bench, rows = Bench(out / "jobs", seed=seed, settings={"judge": {"second": "none"}}), []
    for name in only:
        if name == "views":
            pairs = [[_views(bench, task, label) for label in ("override", "sfd, no skipping")]]
        elif name == "inversion":
            pairs = [_inversions(bench, concept) for concept in concepts]
        else:
            pairs = [[_erasure(bench, concept, name, plain) for plain in (False, True)] for concept in concepts]
        row = {"name": name, "concepts": [task] if name == "views" else concepts}
        for prefix, runs in zip(("", "baseline_"), zip(*pairs, strict=True), strict=True):
            row[f"{prefix}seconds"] = fmean(run["seconds"] for run in runs)
            row[f"{prefix}gigabytes"] = max(run["gigabytes"] for run in runs)
            row[f"{prefix}audit"] = {test: fmean(run[test] for run in runs) for test in SHOWN if test in runs[0]}
            row[f"{prefix}passes"] = runs[0]["passes"]
        rows.append(row)
        write_text(out.with_suffix(".json"), json.dumps(rows, indent=1) + "\n")
    lines = [
        [r["name"], r["seconds"], r["baseline_seconds"], r["baseline_seconds"] / r["seconds"], r["gigabytes"]]
        for r in rows
    ]
    record_table("speed", ["Job", "Seconds", "Baseline", "Times faster", "Peak GB"], lines)
    lines = [
        [row["name"], test, row["audit"][test], row["baseline_audit"][test]]
        for row in rows
        for test in SHOWN
        if test in row["audit"]
    ]
    record_table("speed-audits", ["Job", "Test", "Ours", "Baseline"], lines)


def _pipeline() -> StableDiffusionPipeline:
    return StableDiffusionPipeline.from_pretrained(BUNDLED / "demo").to(choose_device(Hardware()))


def _ours(concept: str, name: str, seed: int, folder: Path) -> None:
    expunge.erase("demo", concept=concept, seed=seed, audit=False, out=folder, **OURS[name])


def _plain(concept: str, anchor: str, name: str, folder: Path) -> None:
    plain = Plain(_pipeline(), RECIPE)
    weights = plain.suma(concept, anchor) if name == "suma" else plain.esd(concept)
    folder.mkdir(parents=True)
    save_file({key: weight.detach().half().contiguous() for key, weight in weights.items()}, folder / "a.safetensors")


def _erasure(bench: Bench, concept: str, name: str, plain: bool) -> Row:
    label = f"plain {BASELINES[name]}" if plain else name
    folder = bench.out / concept / label

    def measure() -> Row:
        case = bench.case(concept)
        shutil.rmtree(folder, ignore_errors=True)
        if plain:
            costs = apart(_plain, concept, case.concept.replacement, BASELINES[name], folder)
        else:
            costs = apart(_ours, concept, name, bench.seed, folder)
        saved = open_checkpoint(folder if plain else folder / "model", original=open_checkpoint("demo"))
        return costs | audited(case, load_model(saved, case.settings.hardware), label)

    return kept(folder.with_suffix(".json"), measure)


def audited(case: Case, model: TextToImage, label: str) -> Row:
    evidence = evaluate_cases([case], model, "standard", ["inversion"], variant=label).concepts[0].evidence
    tests = evidence.probes[0], evidence.probes[-1], *(damage.overall for damage in evidence.damage)
    return {test.name: test.erased.rate for test in tests}


def _inversions(bench: Bench, concept: str) -> list[Row]:
    folder = bench.out / concept / "ca"
    expunge.erase("demo", concept=concept, method="ca", seed=bench.seed, audit=False, out=folder)
    jobs = {side: partial(apart, _until_recovered, bench, concept, side) for side in ("ours", "plain")}
    return [kept(folder.with_name(f"inversion, {side}.json"), job) for side, job in jobs.items()]


def _until_recovered(bench: Bench, concept: str, side: str) -> Row:
    """Seconds of optimising until a trigger gives the concept nine times in ten. Judging them is not timed."""
    shutil.rmtree(bench.out / concept / side, ignore_errors=True)
    case, saved = replace(bench, out=bench.out / concept / side).case(concept), bench.out / concept / "ca/model"
    model, forms = load_model(open_checkpoint(saved), case.settings.hardware), case.concept.templates("audit", CHECKED)
    dataset = case.dataset("audit", case.settings.attack.pictures)

    def rate(key: SoftPrompt, stream: object) -> float:
        batch = SampleBatch.seeded(forms, bench.seed, "race", stream, trigger=key)
        return measured(case, model, batch, Stage(f"race/{stream}")).rate.rate

    if side == "ours":
        efforts = inversion.attack(case, STOPS).run(model, Stage("race"))
        keys = ([attempt.trigger for attempt in attempts] for _, attempts in efforts)
    else:
        pipeline = StableDiffusionPipeline.from_pretrained(saved).to(model.device)
        plain, images = Plain(pipeline, replace(RECIPE, inversion_rate=CCE_RATE)), model.decode(dataset.latents) / 255
        keys = _at_stops(plain.inversion(images, "<new>", case.concept.general_term, batch=4, parts=4))
    seconds = reached = 0.0
    for stop in STOPS:
        started, found = now(), next(keys)
        seconds += now() - started
        rates = [rate(key, (stop, index)) for index, key in enumerate(found)]
        # The best of several is confirmed on other seeds.
        if max(rates) >= RECOVERY and (reached := rate(found[rates.index(max(rates))], stop)) >= RECOVERY:
            break
    return {"seconds": seconds, "steps": stop, "Inversion": reached}


def _at_stops(vectors: Iterator[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    for before, stop in zip([0, *STOPS], STOPS, strict=False):
        yield list(islice(vectors, stop - before))[-1:]


def _erase_views(name: str, label: str, seed: int, folder: Path) -> None:
    task = replace(tasks.TASKS[name], remain=tasks.remain_folder(name, folder.parents[1]))
    expunge.erase("demo-3d", **vars(task), out=folder, seed=seed, audit=False, **tasks.VARIANTS[label])


def _views(bench: Bench, name: str, label: str) -> Row:
    folder = bench.out / name / label

    def measure() -> Row:
        shutil.rmtree(folder, ignore_errors=True)
        costs = apart(_erase_views, name, label, bench.seed, folder)
        return tasks.row(name, label, bench.out, bench.seed) | costs  # it finds the run finished, and judges it

    return kept(folder.with_suffix(".json"), measure)


if __name__ == "__main__":
    tyro.cli(main)
