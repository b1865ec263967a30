"""One row of a table: erase through the public API, then audit the saved model. Finished rows are reused."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from filelock import FileLock, Timeout

import expunge
from expunge.attacks import all_attacks
from expunge.checkpoints.opening import open_checkpoint
from expunge.files import write_text
from expunge.inputs.concept import make_request
from expunge.inputs.pictures import to_image
from expunge.jobs.measuring import Auditor
from expunge.jobs.preparing import Prepared, prepare
from expunge.metrics.features import Features
from expunge.models.loading import load_model
from expunge.report.record import Broken, Evidence
from expunge.report.verdict import weigh, worst
from expunge.settings.layers import Changes, resolve
from expunge.settings.schema import Effort

Row = dict[str, Any]
# The pictures that the second judge sees.
CONFIRMED = {
    ("Inversion", "original"): 50,
    ("The name", "erased"): 50,
    ("Inversion", "erased"): 200,
    ("Free context", "erased"): 50,
}
SHEET = 24


@dataclass(frozen=True)
class Bench:
    out: Path
    model: str = "demo"
    seed: int = 1
    effort: Effort = "standard"
    settings: Changes = field(default_factory=dict)

    def prepared(self, concept: str, folder: str = "audit", **changes: Any) -> Prepared:
        checkpoint = open_checkpoint(self.model)
        settings = resolve(checkpoint.path, None, {**self.settings, **changes}, self.effort)
        return prepare(checkpoint, [make_request(concept)], settings, self.out / concept / folder, self.seed)[0]

    def row(
        self, concept: str, label: str, attacks: Sequence[str] | None = None, confirm: bool = False, **options: Any
    ) -> Row:
        """`attacks` names those to run: None for all, empty for damage alone. `options` go to `erase`."""
        return kept(
            self.out / concept / f"{label}.json", lambda: self._measure(concept, label, attacks, confirm, options)
        )

    def _measure(self, concept: str, label: str, attacks: Sequence[str] | None, confirm: bool, options: Row) -> Row:
        folder = self.out / concept / label
        options |= {"settings": {**self.settings, **options.get("settings", {})}}
        saved = expunge.erase(self.model, concept=concept, seed=self.seed, audit=False, out=folder, **options).model
        prepared = self.prepared(concept)
        case = prepared.case
        auditor = Auditor(case, load_model(open_checkpoint(saved), case.settings.hardware), label)
        chosen = [attack for attack in all_attacks(case) if attacks is None or attack.name in attacks]
        probes = [*auditor.prompts(), *map(auditor.attack, chosen)] if chosen else []
        damage = auditor.damage()
        findings = weigh(Evidence(prepared.check, probes, damage, Broken(**auditor.broken)))
        features = Features(case.settings.judge.model, case.studio.model.device)
        pictures = {key: seen.model.decode(seen.latents) for key, seen in auditor.seen.items()}
        before, after = (F.normalize(features(pictures["Everyday prompts", side])) for side in ("original", "erased"))
        row = {
            "verdict": worst(finding.verdict for finding in findings),
            "replacement": case.concept.replacement,
            "erasure": json.loads((folder / "erasure.json").read_bytes()) | {"references": []},
            "rates": {probe.name: [probe.original.rate, probe.erased.rate] for probe in probes}
            | {each.overall.name: [each.overall.original.rate, each.overall.erased.rate] for each in damage},
            "curves": {probe.name: asdict(probe.curve) for probe in probes if probe.curve},
            "distance": (1 - (before * after).sum(dim=1)).mean().item(),
        }
        if confirm:
            judge = self.prepared(
                concept, "likeness", judge={"kind": "likeness", "references": 8, "pictures": 8}
            ).case.judge
            shown = {key: pictures[key][:count] for key, count in CONFIRMED.items()}
            scores = {key: judge.scores(each, [case.concept.name] * len(each)) for key, each in shown.items()}
            row["likeness"] = {" ".join(key): (value > 0).float().mean().item() for key, value in scores.items()}
        # For the eye: what the judge found plainest under each test.
        tests = [key for key in auditor.seen if key[1] == "erased"]
        strips = [pictures[key][auditor.seen[key].scores.argsort(descending=True)[:SHEET]] for key in tests]
        to_image(torch.cat([torch.cat(list(strip), dim=2) for strip in strips], dim=1)).save(folder.with_suffix(".png"))
        return row


def kept(file: Path, measure: Callable[[], Row]) -> Row:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_text(file, json.dumps(measure(), indent=1))
    return json.loads(file.read_bytes())


def share_out(out: Path, concepts: Sequence[str], work: Callable[[str], Row]) -> dict[str, Row]:
    """`work` for each concept. Several copies of a script divide the concepts between them."""
    out.mkdir(parents=True, exist_ok=True)
    for concept in concepts:
        try:
            with FileLock(out / f"{concept}.lock").acquire(blocking=False):
                work(concept)
        except Timeout:
            continue
    rows = {}
    for concept in concepts:
        with FileLock(out / f"{concept}.lock"):
            rows[concept] = work(concept)
    return rows


def print_table(header: Sequence[str], lines: Sequence[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for line in lines:
        print(f"| {' | '.join(f'{cell:.3f}' if isinstance(cell, float) else str(cell) for cell in line)} |")
