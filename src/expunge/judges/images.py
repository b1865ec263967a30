"""Sets of images, before and after the judges have seen them. They stay latents or files until they are looked at."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import torch
from torch import Tensor

from .. import processes
from ..inputs.variations import ONE_STEP
from ..records.rates import Rate, rate_of
from ..records.report import DataUri
from ..records.thumbnails import thumbnail
from .judge import CHUNK, Judge, is_blank
from .likeness import LikenessJudge

COLUMNS = ("prompts", "labels", "groups")


class Decoder(Protocol):
    def decode(self, latents: Tensor) -> Tensor: ...


class Undecoded:
    """For images that never were latents."""

    def decode(self, latents: Tensor) -> Tensor:
        return latents


@dataclass(frozen=True)
class Generated:
    decoder: Decoder
    latents: Tensor
    prompts: Sequence[str]
    labels: Sequence[str]  # what a judge is to look for in each
    groups: Sequence[str] = field(default=(), kw_only=True)  # each one's variation, or its line in the user's list

    @classmethod
    def cat(cls, sets: Sequence[Self]) -> Self:
        columns: dict[str, Any] = {name: [x for each in sets for x in getattr(each, name)] for name in COLUMNS}
        return replace(sets[0], latents=torch.cat([each.latents for each in sets]), **columns)

    def __len__(self) -> int:
        return len(self.latents)

    def __getitem__(self, rows: Sequence[int]) -> Self:
        columns = {name: getattr(self, name) for name in COLUMNS}
        picked: dict[str, Any] = {name: [column[row] for row in rows] for name, column in columns.items() if column}
        return replace(self, latents=self.latents[list(rows)], **picked)

    def chunks(self) -> Iterator[Tensor]:
        """The images, a few at a time."""
        return map(self.decoder.decode, self.latents.split(CHUNK))

    def scored(self, judges: Sequence[Judge]) -> "Scored":
        scores, blank = {judge.name: list[Tensor]() for judge in judges}, []
        for index, images in enumerate(self.chunks()):
            blank.append(is_blank(images))
            labels, groups = (column[index * CHUNK :][:CHUNK] for column in (self.labels, self.groups))
            for judge in judges:
                if isinstance(judge, LikenessJudge):
                    scores[judge.name].append(judge.scores(images, labels, [each == ONE_STEP for each in groups]))
                else:
                    scores[judge.name].append(judge.scores(images, labels))
        # Processes whose scores differed in the last bit could take different paths.
        found = processes.by_leader(lambda: ({k: torch.cat(each) for k, each in scores.items()}, torch.cat(blank)))
        return Scored(self.decoder, self.latents, self.prompts, self.labels, *found, groups=self.groups)

    def thumbnails(self, rows: Sequence[int]) -> list[DataUri]:
        return [thumbnail(image) for image in self.decoder.decode(self.latents[list(rows)])]


@dataclass(frozen=True)
class Scored(Generated):
    """`scores`, `hits` and `rate` are those of the judge that finds the most."""

    by_judge: Mapping[str, Tensor]  # a score above zero is a hit
    blank: Tensor
    corrected: bool = field(default=False, kw_only=True)  # by a person

    @classmethod
    def cat(cls, sets: Sequence[Self]) -> Self:
        by_judge = {name: torch.cat([each.by_judge[name] for each in sets]) for name in sets[0].by_judge}
        return replace(super().cat(sets), by_judge=by_judge, blank=torch.cat([each.blank for each in sets]))

    def __getitem__(self, rows: Sequence[int]) -> Self:
        by_judge = {name: scores[list(rows)] for name, scores in self.by_judge.items()}
        return replace(super().__getitem__(rows), by_judge=by_judge, blank=self.blank[list(rows)])

    def by(self, judge: str) -> Self:
        return replace(self, by_judge={judge: self.by_judge[judge]})

    @property
    def scores(self) -> Tensor:
        # A tie goes to the last judge, which has not guided the eraser.
        return max(reversed(list(self.by_judge.values())), key=lambda scores: int((scores > 0).sum()))

    @property
    def votes(self) -> Tensor:
        """How many judges find the label in each image."""
        return (torch.stack(list(self.by_judge.values())) > 0).sum(dim=0)

    @property
    def hits(self) -> list[bool]:
        return (self.scores > 0).tolist()

    @property
    def rate(self) -> Rate:
        return rate_of(self.hits)
