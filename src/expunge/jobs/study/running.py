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

from ... import __version__
from ...attacks import find_attack
from ...checkpoints.opening import open_checkpoint
from ...erasers import find_eraser
from ...inputs.concept import make_request
from ...models.loading import load_model
from ...report.record import Broken, Evidence
from ...report.thumbnails import without_pictures
from ...report.verdict import weigh, worst
from ...settings.schema import Judging
from ...settings.strength import too_weak
from ..measuring import Auditor
from ..preparing import prepare, require_judge, with_replacement
from .cells import ORIGINAL, Cell, Ground
from .quality import Assessor

SAMPLE_SECONDS = 0.05


class Bench:
    """A ground, loaded. Its cells find the original's pictures and attacks already in its workspace."""

    def __init__(self, ground: Ground, work: Path) -> None:
        self.ground, self.folder, request = ground, work / ground.key, ground.topic.request
        (prepared,) = prepare(ground.checkpoint, [request], ground.settings, self.folder, ground.seed, ground.also)
        require_judge(prepared, "the judge failed its check")
        self.case, self.check = prepared.case, prepared.check
        self.assess = Assessor(self.case, ground.study.quality) if ground.study.quality.pictures else None

    def run(self, cell: Cell, folder: Path) -> dict[str, Any]:
        model, label, costs = self.case.studio.model, "original", dict[str, float]()
        if cell.entrant != ORIGINAL:
            costs, label = self._erase(cell, folder), cell.key[:8]
            model = load_model(open_checkpoint(self.ground.checkpoint.saved_in(folder)), self.ground.settings.hardware)
        auditor = Auditor(self.case, model, label)
        attacks = [find_attack(name)(self.case) for name in self.ground.study.attacks]
        probes = [*auditor.prompts(), *map(auditor.attack, attacks)]
        evidence = Evidence(self.check, probes, auditor.damage(), Broken(**auditor.broken))
        findings = weigh(evidence, too_weak(asdict(self.case.settings)))
        return {
            "verdict": worst(finding.verdict for finding in findings),
            "findings": list(map(asdict, findings)),
            "evidence": asdict(evidence) if self.case.shows_pictures else without_pictures(asdict(evidence)),
            "expunge": __version__,
            "quality": self.assess(model, label) if self.assess else {},
            "costs": costs,
            "pictures": {
                test: list(zip(seen.prompts, seen.scores.tolist(), seen.blank.tolist(), strict=True))
                for (test, side), seen in auditor.seen.items()
                if side == "erased"
            },
        }

    def _erase(self, cell: Cell, folder: Path) -> dict[str, float]:
        """An interrupted cell starts anew, so that its time and memory are whole."""
        ground, entrant, case = self.ground, cell.entrant, self.case
        studio = replace(case.studio, workspace=replace(case.studio.workspace, folder=folder / "own"))
        concept = with_replacement(case.concept, ground.topic.request, cell.settings)
        cases = [replace(case, studio=studio, concept=concept, settings=cell.settings)]
        if entrant.also:
            # A detector is set up for the study's concept, and knows nothing of these.
            settings = replace(cell.settings, judge=Judging(model=cell.settings.judge.model))
            requests, barred = list(map(make_request, entrant.also)), [ground.topic.name, *ground.also]
            others = prepare(ground.checkpoint, requests, settings, folder, ground.seed + 1, barred)
            cases = [*(each.case for each in others), *cases]
        family = ground.checkpoint.family
        with _costs(case.studio.model.device) as costs:
            edit = find_eraser(entrant.first, family)(cases[:-1]).edit if entrant.first else {}
            cases = [cases[-1].after(edit)] if entrant.first else cases
            edit = edit | find_eraser(entrant.method, family)(cases).edit
        folder.mkdir(parents=True, exist_ok=True)
        ground.checkpoint.save(edit, ground.checkpoint.saved_in(folder))
        return costs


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
