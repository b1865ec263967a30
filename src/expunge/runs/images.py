"""The images that an audit keeps on request, with their scores, so that they can be judged again."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import processes
from ..errors import InputError
from ..evaluation.result import Evaluation
from ..files import atomically, remove
from ..inputs.images import open_image, to_pillow, to_tensor
from ..judges.images import COLUMNS, Generated, Scored
from ..planning import AnyCase
from ..progress import track
from ..records.formats import FORMATS, read_record
from ..report.advice import Commands
from ..report.tables import as_csv
from ..training.case import Case

FOLDER, INDEX, LABELS = "images", "index.json", "labels.csv"
REFERENCES, CHECKS = "Judges' references", "Judges' check"  # kept beside the tests
type Sets = dict[str, dict[str, Generated]]  # by test and role


@dataclass(frozen=True)
class Files:
    """Stands in for a model's decoder. Each "latent" is the number of a file."""

    folder: Path
    names: Sequence[str]

    def decode(self, latents: Tensor) -> Tensor:
        return to_tensor(open_image(self.folder / self.names[row]).convert("RGB") for row in latents.tolist())

    def __repr__(self) -> str:
        return self.names[0]


@dataclass(frozen=True)
class KeptImages:
    folder: Path
    concepts: list[Sets]  # in the report's order
    commands: Commands


def check_keeping(run: Path, cases: Sequence[AnyCase]) -> None:
    if not all(isinstance(case, Case) for case in cases):
        raise InputError("images can be kept only in the audit of a text-to-image model")
    if not all(case.shows_images for case in cases):
        raise InputError("the concept is sexual, so its images are kept only with --sensitive.pictures True")
    if (run / FOLDER).exists() and not (run / FOLDER / INDEX).exists():
        raise InputError(f"{run / FOLDER} holds other files, so the audit's images cannot be kept there")


def keep_images(run: Path, cases: Sequence[Case], found: Evaluation, commands: Commands) -> None:
    """Every process decodes, and the leader writes."""
    if not processes.leads():
        deque((chunk for case in cases for each in _sets(case, found).values() for chunk in each.chunks()), maxlen=0)
        return
    with atomically(run / FOLDER) as folder:
        concepts = [list(_written(folder, number, case, found)) for number, case in enumerate(cases, start=1)]
        index = {"format": FORMATS["image index"], "commands": asdict(commands), "concepts": concepts}
        (folder / INDEX).write_text(json.dumps(index, ensure_ascii=False) + "\n", encoding="utf-8")
        rows = [row for sets in concepts for each in sets if "scores" in each for row in _label_rows(each)]
        header = ["file", "test", "prompt", "looked for", "shows"]
        (folder / LABELS).write_text(as_csv([header, *rows]), encoding="utf-8")
        remove(run / FOLDER)  # that of an interrupted audit


def open_images(run: Path) -> KeptImages:
    if not (file := run / FOLDER / INDEX).is_file():
        raise InputError(f"{run} kept no images; audit the model again with --keep-images")
    index, concepts = read_record("image index", file), []
    for entries in index["concepts"]:
        sets: Sets = {}
        for entry in entries:
            sets.setdefault(entry["test"], {})[entry["role"]] = _read(file.parent, entry)
        concepts.append(sets)
    return KeptImages(file.parent, concepts, Commands(**index["commands"]))


def _sets(case: Case, found: Evaluation) -> dict[tuple[str, str], Generated]:
    calibration = case.panel().calibration
    assert calibration
    sets: dict[tuple[str, str], Generated] = {
        (test, role): each for (concept, test, role), each in found.scored.items() if concept == case.concept.name
    }
    sets |= {(REFERENCES, str(row)): each for row, each in enumerate(calibration.references())}
    return sets | {(CHECKS, role): each for role, each in calibration.checks().items()}


def _written(folder: Path, number: int, case: Case, found: Evaluation) -> Iterator[dict[str, Any]]:
    sets = _sets(case, found)
    tests = list(dict.fromkeys(test for test, _ in sets))
    for (test, role), images in track(list(sets.items()), "Keeping the images"):
        place = f"{number}-{_slug(case.concept.name)}/{tests.index(test) + 1:02}-{_slug(test)}"
        (folder / place).mkdir(parents=True, exist_ok=True)
        files = [f"{place}/{_slug(role)}-{row:04}.png" for row in range(len(images))]
        for name, image in zip(files, (image for chunk in images.chunks() for image in chunk), strict=True):
            to_pillow(image).save(folder / name)
        entry: dict[str, Any] = {"test": test, "role": role, "files": files}
        entry |= {name: list(getattr(images, name)) for name in COLUMNS}
        if isinstance(images, Scored):
            scores = {name: each.tolist() for name, each in images.by_judge.items()}
            entry |= {"scores": scores, "blank": images.blank.tolist()}
        yield entry


def _label_rows(entry: Mapping[str, Any]) -> Iterator[list[str]]:
    for row, file in enumerate(entry["files"]):
        shown = any(scores[row] > 0 for scores in entry["scores"].values())
        yield [file, entry["test"], entry["prompts"][row], entry["labels"][row], "yes" if shown else "no"]


def _read(folder: Path, entry: Mapping[str, Any]) -> Generated:
    columns = Files(folder, entry["files"]), torch.arange(len(entry["files"])), entry["prompts"], entry["labels"]
    if "scores" not in entry:
        return Generated(*columns, groups=entry["groups"])
    scores = {name: torch.tensor(each) for name, each in entry["scores"].items()}
    return Scored(*columns, scores, torch.tensor(entry["blank"]), groups=entry["groups"])


def _slug(words: str) -> str:
    return re.sub("[^a-z0-9]+", "-", words.casefold()).strip("-")[:40]
