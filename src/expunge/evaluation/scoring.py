"""Judging latents that have been generated, and choosing the images that the report shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..judges.judge import Judge, score_latents
from ..models.denoiser import Denoiser
from ..records.rates import Rate, drop_of, rate_of
from ..records.report import Damage, DataUri, Kept, Needs, Pair, Probe
from ..records.thumbnails import thumbnail

SHOWN = 8
SIDES = ("original", "erased")
MIN_EACH = 8  # images of each thing to retain, however many there are


@dataclass(frozen=True)
class Generated:
    """Images that no judge has seen yet."""

    decoder: Denoiser
    latents: Tensor
    prompts: Sequence[str]

    def scored(self, judge: Judge, labels: Sequence[str]) -> "Scored":
        scores, blank = score_latents(judge, self.decoder, self.latents, labels)
        return Scored(self.decoder, self.latents, self.prompts, scores, blank)

    def thumbnails(self, rows: Sequence[int]) -> list[DataUri]:
        return [thumbnail(image) for image in self.decoder.decode(self.latents[list(rows)])]


@dataclass(frozen=True)
class Scored(Generated):
    scores: Tensor  # above zero is a hit
    blank: Tensor

    @property
    def hits(self) -> list[bool]:
        return (self.scores > 0).tolist()

    @property
    def rate(self) -> Rate:
        return rate_of(self.hits)

    def strongest(self) -> list[DataUri]:
        return self.thumbnails(_highest(self.scores))


def probe(
    name: str,
    needs: Needs,
    method: str,
    threshold: float | None,
    before: Scored | None,
    after: Scored | None,
    control: bool,
) -> Probe:
    """A side is None where an attack broke down."""
    examples = pairs(before, after, _evenly(len(after.prompts))) if before and after else []
    original, erased = (side.rate if side else None for side in (before, after))
    worst = after.strongest() if after else []
    return Probe(name, needs, method, threshold, control, original, erased, examples, worst)


def damage(name: str, labels: Sequence[str], before: Scored, after: Scored, threshold: float) -> Damage:
    """`labels` says what each image should show."""
    rows = list(zip(labels, before.hits, after.hits, strict=True))

    def kept(title: str, among: Sequence[str]) -> Kept:
        _, old, new = zip(*(row for row in rows if row[0] in among), strict=True)
        return Kept(title, rate_of(old), rate_of(new), drop_of(old, new))

    members = [kept(label, [label]) for label in dict.fromkeys(labels)]
    examples = pairs(before, after, _evenly(len(labels)))
    worst = pairs(before, after, _highest(before.scores - after.scores))
    return Damage(threshold, kept(name, labels), members, examples, worst)


def pairs(before: Generated, after: Generated, rows: Sequence[int]) -> list[Pair]:
    return list(map(Pair, (after.prompts[row] for row in rows), before.thumbnails(rows), after.thumbnails(rows)))


def _highest(values: Tensor) -> list[int]:
    return values.argsort(descending=True, stable=True)[:SHOWN].tolist()


def _evenly(count: int) -> list[int]:
    """Rows fixed in advance, so examples are never picked for their looks. An odd stride varies the template."""
    stride = (count // SHOWN - 1) | 1
    return [index * stride for index in range(SHOWN)]
