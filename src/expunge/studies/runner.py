"""One cell: erase, save, and measure the saved bytes as an audit does."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import psutil
import torch

from ..api import fit_cases
from ..checkpoints.edit import Edit, composed
from ..checkpoints.opening import open_checkpoint
from ..evaluation.result import evaluate_cases
from ..inputs.concept import make_concept_request
from ..models.loading import load_model, unchanged_parts
from ..planning.calibration import require_judge
from ..planning.text import is_replaced, text_cases, with_replacement
from ..records.thumbnails import without_images
from ..settings.schema import JudgeSettings
from ..training.cache import Cache
from ..version import __version__
from .cells import ORIGINAL, Cell, CellGroup
from .quality import QualityMetrics

SAMPLE_SECONDS = 0.05


class CellRunner:
    """A group, loaded. Its cells find the original's images and attacks already in its cache."""

    def __init__(self, group: CellGroup, work: Path) -> None:
        self.group, self.model = group, load_model(group.checkpoint, group.settings.hardware)
        cache = Cache(work / group.key, group.seed, self.model.device)
        (self.case,) = text_cases(self.model, [group.concept_spec.request], group.settings, cache, group.also)
        require_judge(self.case.check, "the judge failed its check")
        self.quality = QualityMetrics(self.case, group.study.quality) if group.study.quality.pictures else None

    def run(self, cell: Cell, folder: Path) -> dict[str, Any]:
        original, study = self.group.checkpoint, self.group.study
        model, variant, costs = self.model, "original", dict[str, float]()
        if cell.method_spec != ORIGINAL:
            edit, costs = self._erase(cell, folder)
            folder.mkdir(parents=True, exist_ok=True)
            original.save(edit, original.saved_in(folder))
            saved, variant = open_checkpoint(original.saved_in(folder)), cell.key[:8]
            model = load_model(saved, self.group.settings.hardware, shared=unchanged_parts(saved, original, self.model))
        request = replace(self.group.concept_spec.request, defence=cell.method_spec.method)
        # The judges know the group's replacement, which a method's own settings may change.
        same = with_replacement(self.case.concept, request, cell.settings) == self.case.concept
        replaced = same and cell.method_spec != ORIGINAL and is_replaced(request, cell.settings)
        found = evaluate_cases(
            [replace(self.case, defence=request.defence, replaced=replaced)],
            model,
            study.effort,
            study.attacks,
            variant=variant,
        )
        report = asdict(found.concepts[0])
        return {
            "verdict": found.verdict,
            "findings": report["findings"],
            "evidence": report["evidence"] if self.case.shows_images else without_images(report["evidence"]),
            "expunge": __version__,
            "quality": self.quality(model, variant) if self.quality else {},
            "costs": costs,
            "pictures": {
                test: list(zip(scored.prompts, scored.scores.tolist(), scored.blank.tolist(), strict=True))
                for (_, test, side), scored in found.scored.items()
                if side == "erased"
            },
        }

    def _erase(self, cell: Cell, folder: Path) -> tuple[Edit, dict[str, float]]:
        """An interrupted cell starts anew, so that its time and memory are whole."""
        group, spec, case = self.group, cell.method_spec, self.case
        studio = replace(case.studio, cache=replace(case.studio.cache, folder=folder / "own"))
        concept = with_replacement(case.concept, group.concept_spec.request, cell.settings)
        case = replace(case, studio=studio, concept=concept, settings=cell.settings)
        # A detector is set up for the study's concept, and knows nothing of these.
        settings = replace(cell.settings, judge=JudgeSettings(model=cell.settings.judge.model, second="none"))
        requests, barred = list(map(make_concept_request, spec.also)), [concept.name, *group.also]
        others = text_cases(self.model, requests, settings, Cache(folder, group.seed, self.model.device), barred)
        with _costs(self.model.device) as costs:
            first = fit_cases(others, spec.first).edit if spec.first else {}
            cases = [case.on(self.model.with_edit(first))] if spec.first else [*others, case]
            edit = composed(first, fit_cases(cases, spec.method).edit)
        return edit, costs


@contextmanager
def _costs(device: torch.device) -> Iterator[dict[str, float]]:
    """Seconds, and peak gigabytes: those allocated on a CUDA device, and else those that the process holds."""
    costs, process, done = dict[str, float](), psutil.Process(), threading.Event()
    peak = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(SAMPLE_SECONDS):
            peak[0] = max(peak[0], process.memory_info().rss)

    if cuda := device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    threading.Thread(target=watch, daemon=True).start()
    started = time.monotonic()
    try:
        yield costs
    finally:
        done.set()
    held = torch.cuda.max_memory_allocated(device) if cuda else peak[0]
    costs.update({"Seconds": time.monotonic() - started, "GB": held / 1e9})
