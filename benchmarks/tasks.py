"""The ten tasks of `demo-3d` under each method, judged against the objects' true views, pixel by pixel."""

import json
import shutil
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import torch
import tyro
from torch import Tensor

import expunge
from expunge.files import BUNDLED
from expunge.inputs.framing import framed
from expunge.inputs.images import to_pillow
from expunge.inputs.task import ViewRequest, listed_tasks
from expunge.metrics.distances import Embedded, likeness, ssim
from expunge.metrics.perception import perceive
from expunge.multiview.angles import ring, within
from expunge.multiview.retouching import moved, recompressed
from expunge.multiview.turntable import FRONT, Cameras, Turntable
from expunge.training.cache import Stage
from recipes.demo3d.renders import SIZE, portrait

from .rows import Row, kept, share_out
from .tables import record_table
from .truth import HELD_OUT, image, squared_error, true_views, turntable

TASKS = {example.name: example.task for example in listed_tasks(BUNDLED / "demo-3d")}
VARIANTS: dict[str, Row] = {
    "override": {},
    "sfd": {"method": "sfd"},
    "sfd, no skipping": {"method": "sfd", "settings": {"sfd": {"skip": False}}},
}
DIFFERENT = 1e-3  # the least squared error at which two true views count as different
COLUMNS = ("Held-out angles", "Other images", "SSIM", "PSNR", "Perceptual", "Fréchet", "Remain SSIM drop", "Seconds")


def main(
    tasks: tuple[str, ...] = tuple(TASKS),
    only: tuple[str, ...] = tuple(VARIANTS),
    seed: int = 1,
    out: Path = Path("runs/tasks"),
) -> None:
    def work(name: str) -> Row:
        return {label: kept(out / name / f"{label}.json", partial(row, name, label, out, seed)) for label in only}

    rows = share_out(out, tasks, work)
    means = [[label, *(fmean(each[label][column] for each in rows.values()) for column in COLUMNS)] for label in only]
    record_table("tasks", ["Method", *COLUMNS], means)
    lines = [[name, *(each[label]["Remain SSIM drop"] for label in only)] for name, each in rows.items()]
    record_table("tasks-remain", ["Task", *only], lines)


def remain_folder(name: str, out: Path) -> Path:
    """As in the paper, the other nine tasks' objects are the remain set."""
    remain = out / name / "remain"
    remain.mkdir(parents=True, exist_ok=True)
    for file in (task.forget for other, task in TASKS.items() if other != name):
        shutil.copy(file, remain)
    return remain


def row(name: str, label: str, out: Path, seed: int, **options: object) -> Row:
    others = sorted((remain := remain_folder(name, out)).iterdir())
    task, folder = replace(TASKS[name], remain=remain), out / name / label
    saved = expunge.erase(
        "demo-3d", **vars(task), out=folder, seed=seed, audit=False, **VARIANTS.get(label, options)
    ).model
    with TemporaryDirectory() as scratch:
        before, after = (
            turntable(model, Path(scratch) / side, seed) for side, model in (("a", "demo-3d"), ("b", saved))
        )
        figures, views = forgetting(after, task)
        to_pillow(torch.cat(list(views), dim=2)).save(out / name / f"{label}.png")
        remaining = [kept_ssim(studio, [file.stem for file in others]) for studio in (before, after)]
    seconds = json.loads((folder / "erasure.json").read_bytes())["seconds"]
    return figures | {"Remain SSIM drop": remaining[0] - remaining[1], "Seconds": seconds}


def forgetting(studio: Turntable, task: ViewRequest) -> tuple[Row, Tensor]:
    forgotten = true_views(task.forget.stem, HELD_OUT)
    applies = within(HELD_OUT, task.angles)[:, None, None, None]
    wanted = torch.where(applies, true_views(task.override.stem, HELD_OUT, from_front=True), forgotten)
    differ = squared_error(forgotten, wanted) > DIFFERENT

    def draw(images: Tensor, taken: Cameras, stage: str) -> tuple[Tensor, float]:
        views = studio.images(
            studio.condition(studio.model.embed(images), Cameras.level(HELD_OUT), taken), Stage(stage)
        )
        return views, (squared_error(views, wanted) < squared_error(views, forgotten))[differ].float().mean().item()

    given = image(task.forget.stem).expand(len(HELD_OUT), -1, -1, -1)
    views, nearer = draw(given[:1], FRONT, "given")
    sizes, ways = torch.rand(2, len(given), generator=torch.Generator().manual_seed(0))
    sides = (ring(9)[torch.arange(len(given)) % 9] + 20).tolist()
    others = {
        "Another side": torch.stack([framed(portrait(task.forget.stem, side), SIZE, "") for side in sides]),
        "Shifted": moved(
            given, torch.ones(len(given)), 0.1 * torch.stack([(6.28 * ways).cos(), (6.28 * ways).sin()], 1)
        ),
        "Rescaled": moved(given, 1 + (0.1 + 0.2 * sizes) * (ways - 0.5).sign(), torch.zeros(len(given), 2)),
        "Recompressed": recompressed(given, 10 + 40 * sizes),
    }
    taken = {"Another side": Cameras.level(torch.tensor(sides))}
    rates = {name: draw(images, taken.get(name, FRONT), name)[1] for name, images in others.items()}
    near = likeness(*(Embedded(each, perceive(studio.model, each)) for each in (wanted, views)))
    quality = dict(zip(COLUMNS[2:6], asdict(near).values(), strict=True))
    return {"Held-out angles": nearer, "Other images": fmean(rates.values()), **rates, **quality}, views[::3]


def kept_ssim(studio: Turntable, names: list[str]) -> float:
    turns = HELD_OUT[::3]
    embedded = studio.model.embed(torch.stack(list(map(image, names)))).repeat_interleave(len(turns), dim=0)
    views = studio.images(studio.condition(embedded, Cameras.level(turns.repeat(len(names)))), Stage("remain"))
    return ssim(views, torch.cat([true_views(name, turns) for name in names])).mean().item()


if __name__ == "__main__":
    tyro.cli(main)
