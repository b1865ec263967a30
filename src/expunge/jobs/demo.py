"""`expunge demo`: the main job on the bundled model."""

from pathlib import Path

from .erase import EraseResult, erase


def demo(*, out: str | Path) -> EraseResult:
    """Erase the penguin from the bundled emoji model, attack the result and report."""
    return erase("demo", concept="penguin", out=out)
