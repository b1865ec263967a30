"""`expunge demo`: a naive erasure and the default one, on the bundled model."""

import json
from dataclasses import dataclass
from pathlib import Path

from ..files import atomically
from ..report.story import story
from .erase import EraseResult, erase

CONCEPT = "penguin"


@dataclass(frozen=True)
class DemoResult(EraseResult):
    naive: EraseResult
    picture: Path


def demo(*, out: str | Path) -> DemoResult:
    """Erase the penguin from the bundled emoji model in two ways, attack both results and report."""
    default = erase("demo", concept=CONCEPT, effort="quick", out=out)
    folder = default.model.parent
    naive = erase("demo", concept=CONCEPT, effort="quick", method="ca", out=Path(out) / "naive")
    reports = (json.loads((result.model.parent / "report.json").read_bytes()) for result in (naive, default))
    with atomically(folder / "story.png") as scratch:
        story(*reports).save(scratch, "PNG", optimize=True)
    return DemoResult(default.model, default.audit, naive, folder / "story.png")
