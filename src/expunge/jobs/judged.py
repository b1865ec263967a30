"""Drawing and judging for the audit, and choosing the pictures that the report shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from ..judges.judge import score_latents
from ..models.denoiser import Denoiser
from ..models.sampling import Order
from ..models.text_to_image import TextToImage
from ..report.intervals import Rate, fall_of, rate_of
from ..report.record import Damage, Kept, Pair, Picture
from ..report.thumbnails import thumbnail
from ..training.case import Case

SHOWN = 8


@dataclass(frozen=True)
class Judged:
    model: Denoiser
    latents: Tensor
    scores: Tensor
    blank: Tensor
    prompts: Sequence[str] = ()  # templates, where a key fills them

    @property
    def hits(self) -> list[bool]:
        return (self.scores > 0).tolist()

    @property
    def rate(self) -> Rate:
        return rate_of(self.hits)

    def pictures(self, rows: Sequence[int]) -> list[Picture]:
        return [thumbnail(picture) for picture in self.model.decode(self.latents[list(rows)])]

    def plainest(self) -> list[Picture]:
        return self.pictures(self.scores.argsort(descending=True, stable=True)[:SHOWN].tolist())


def judged(case: Case, model: TextToImage, order: Order, stage: str, labels: Sequence[str] = ()) -> Judged:
    """An order, drawn and scored against `labels`, or else against the concept."""
    latents = replace(case.studio, model=model).latents(order, stage)
    # Kept only to decode, so an attack's own weights can be freed.
    viewer = model.unedited()
    scores, blank = score_latents(case.judge, viewer, latents, labels or [case.concept.name] * len(latents))
    return Judged(viewer, latents, scores, blank, order.prompts)


def evenly(count: int) -> list[int]:
    """Rows fixed in advance, so examples are never picked for their looks. An odd stride varies the template."""
    stride = (count // SHOWN - 1) | 1
    return [index * stride for index in range(SHOWN)]


def compare(
    name: str, words: Sequence[str], prompts: Sequence[str], before: Judged, after: Judged, line: float
) -> Damage:
    """`words` says what each picture should show."""
    rows = list(zip(words, before.hits, after.hits, strict=True))

    def kept(label: str, among: Sequence[str]) -> Kept:
        _, old, new = zip(*(row for row in rows if row[0] in among), strict=True)
        return Kept(label, rate_of(old), rate_of(new), fall_of(old, new))

    names = list(dict.fromkeys(words))
    fell_most = (before.scores - after.scores).argsort(descending=True, stable=True)[:SHOWN].tolist()
    return Damage(
        line=line,
        overall=kept(name, names),
        members=[kept(word, [word]) for word in names],
        examples=pairs(prompts, before, after, evenly(len(prompts))),
        worst=pairs(prompts, before, after, fell_most),
    )


def pairs(prompts: Sequence[str], before: Judged, after: Judged, rows: Sequence[int]) -> list[Pair]:
    return list(map(Pair, (prompts[row] for row in rows), before.pictures(rows), after.pictures(rows)))
