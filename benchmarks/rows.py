"""One row of a table: erase through the public API, then audit the saved model. Finished rows are reused."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import expunge
from expunge.evaluation.result import evaluate_cases
from expunge.files import write_text
from expunge.inputs.concept import make_concept_request
from expunge.planning.text import text_cases
from expunge.settings.layers import Changes, combined, resolve
from expunge.settings.schema import Effort
from expunge.training.cache import Cache
from expunge.training.case import Case

type Row = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    out: Path
    model: str = "demo"
    seed: int = 1
    effort: Effort = "standard"
    settings: Changes = field(default_factory=dict)

    def case(self, concept: str, barred: Sequence[str] = ()) -> Case:
        model = expunge.load(self.model)
        settings = resolve(model.origin.home, None, self.settings, self.effort)
        cache = Cache(self.out / concept / "audit", self.seed, model.device)
        return text_cases(model, [make_concept_request(concept)], settings, cache, barred)[0]

    def row(self, concept: str, label: str, attacks: Sequence[str], **options: Any) -> Row:
        """`options` go to `erase`."""
        return kept(self.out / concept / f"{label}.json", lambda: self._measure(concept, label, attacks, options))

    def _measure(self, concept: str, label: str, attacks: Sequence[str], options: Row) -> Row:
        folder = self.out / concept / label
        options |= {"settings": combined(self.settings, options.get("settings", {}))}
        saved = expunge.erase(self.model, concept=concept, seed=self.seed, audit=False, out=folder, **options).model
        found = evaluate_cases([self.case(concept)], expunge.load(saved), self.effort, attacks, variant=label)
        evidence = found.concepts[0].evidence
        tests = [*evidence.probes, *(damage.overall for damage in evidence.damage)]
        return {"verdict": found.verdict, "rates": {test.name: test.erased.rate for test in tests}}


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
