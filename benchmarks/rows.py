"""One row of a table: erase through the public API, then audit the saved model. Finished rows are reused."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from filelock import FileLock, Timeout

import expunge
from expunge.evaluation.result import evaluate_cases
from expunge.files import write_text
from expunge.inputs.concept import make_concept_request
from expunge.inputs.images import to_pillow
from expunge.planning.text import text_cases
from expunge.settings.layers import Changes, combined, resolve
from expunge.settings.schema import Effort
from expunge.training.cache import Cache
from expunge.training.case import Case

type Row = dict[str, Any]
# The images that the second judge sees.
REJUDGED = {("Inversion", "original"): 50, ("The name", "erased"): 50, ("Inversion", "erased"): 200}
SHEET = 24


@dataclass(frozen=True)
class Bench:
    out: Path
    model: str = "demo"
    seed: int = 1
    effort: Effort = "standard"
    settings: Changes = field(default_factory=dict)

    def case(self, concept: str, folder: str = "audit", **changes: Any) -> Case:
        model = expunge.load(self.model)
        settings = resolve(model.origin.home, None, combined(self.settings, changes), self.effort)
        cache = Cache(self.out / concept / folder, self.seed, model.device)
        return text_cases(model, [make_concept_request(concept)], settings, cache)[0]

    def row(self, concept: str, label: str, attacks: Sequence[str], second_judge: bool = False, **options: Any) -> Row:
        """`options` go to `erase`."""
        file = self.out / concept / f"{label}.json"
        return kept(file, lambda: self._measure(concept, label, attacks, second_judge, options))

    def _measure(self, concept: str, label: str, attacks: Sequence[str], second_judge: bool, options: Row) -> Row:
        folder = self.out / concept / label
        options |= {"settings": combined(self.settings, options.get("settings", {}))}
        saved = expunge.erase(self.model, concept=concept, seed=self.seed, audit=False, out=folder, **options).model
        found = evaluate_cases([self.case(concept)], expunge.load(saved), self.effort, attacks, variant=label)
        evidence, scored = found.concepts[0].evidence, {key[1:]: value for key, value in found.scored.items()}
        tests = [*evidence.probes, *(damage.overall for damage in evidence.damage)]
        row = {
            "verdict": found.verdict,
            "erasure": json.loads((folder / "erasure.json").read_bytes()) | {"references": []},
            "rates": {test.name: test.erased.rate for test in tests},
            "curves": {probe.name: asdict(probe.curve) for probe in evidence.probes if probe.curve},
        }
        if second_judge:
            case = self.case(concept, "likeness", judge={"kind": "likeness", "references": 8, "pictures": 8})
            row["likeness"] = {
                " ".join(key): fmean(case.shows(scored[key].latents[:count])) for key, count in REJUDGED.items()
            }
        # For the eye: the highest-scoring images under each test.
        erased = [each for (_, side), each in scored.items() if side == "erased"]
        strips = [each.decoder.decode(each.latents[each.scores.argsort(descending=True)[:SHEET]]) for each in erased]
        to_pillow(torch.cat([torch.cat(list(strip), dim=2) for strip in strips], dim=1)).save(
            folder.with_suffix(".png")
        )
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
