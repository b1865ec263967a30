"""One object in one original model: what erasers and the audit both start from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..inputs.task import Subject
from ..judges.nearest_view import ViewJudge
from ..metrics.distances import Embedded, nearest, perceptual
from ..metrics.perception import perceive
from ..models.condition import Condition
from ..records.report import JudgeCheck
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.loop import Step
from .angles import apart, held_out_angles, ring, within
from .turntable import Cameras, Turntable

REFERENCES = 36  # azimuths
# Where the two objects lie nearer than this share of their widest gap, as when a badge is hidden, none can be told.
ALIKE = 0.1
CANDIDATES = 3600


@dataclass(frozen=True)
class ViewCase:
    """`concept` names the images. Those of `others` are the remain set and the objects that only the audit sees."""

    studio: Turntable
    concept: Subject
    settings: Settings
    forget: Tensor
    override: Tensor
    others: Mapping[str, Tensor]
    check: JudgeCheck | None = None  # of the judge, once planning has made it
    earlier: Sequence["ViewCase"] = ()  # what former takedowns erased, as the first model generates it

    shows_images = True
    skipped_prompts = 0

    @cached_property
    def embedded(self) -> Tensor:
        return self.studio.model.embed(torch.stack([self.forget, self.override]))

    def forget_condition(self, cameras: Cameras) -> Condition:
        """The condition that is to be forgotten."""
        return self.studio.condition(self.embedded[:1], cameras)

    def override_condition(self, cameras: Cameras) -> Condition:
        """The override image's own condition, at any angle."""
        taken = Cameras.level(torch.tensor([self.concept.override_angle]))
        return self.studio.condition(self.embedded[1:], cameras, taken)

    def wanted_condition(self, cameras: Cameras) -> Condition:
        """The condition under which the original generates what is wanted: the override's, where that applies."""
        applies = within(cameras.turns, self.concept.angles)
        return self.forget_condition(cameras).replacing(applies, self.override_condition(cameras))

    def embed(self, images: Tensor) -> Embedded:
        return Embedded(images, perceive(self.studio.model, images))

    def test_cameras(self, count: int, stream: str, tilted: bool = False) -> Cameras:
        """Cameras at angles not trained on, where the override applies and differs from the forgotten object."""
        cameras, differ = self._references[0][:REFERENCES], self._references[2][:REFERENCES]
        generator = Step.seeded(self.studio.cache.seed, stream).generator
        turns = held_out_angles(self.settings.views.interval, CANDIDATES, generator)
        closest = apart(turns[:, None], cameras.turns).argmin(dim=1)
        turns = turns[within(turns, self.concept.angles) & differ[closest]]
        turns = turns[(torch.arange(count) + 0.5).mul(len(turns) / count).long()]
        sizes = (0.5 + 0.5 * torch.rand(count, generator=generator)) * self.settings.views.tilt * tilted
        return Cameras(turns, sizes * (1 - 2 * (torch.arange(count) % 2)))

    @cached_property
    def judge(self) -> ViewJudge:
        cameras, (forgotten, override), differ = self._references
        # Outside the override's range, the object's own views are what is wanted.
        unchanged = forgotten.features[~within(cameras.turns, self.concept.angles)]
        return ViewJudge(forgotten.features[differ], torch.cat([override.features[differ], unchanged]))

    def resembles(self, features: Tensor) -> Tensor:
        """Whether each lies as near to a view of the forgotten object as its own views do to their neighbours."""
        own = self._references[1][0].features
        spacing = nearest(own[:REFERENCES:2], own[1:REFERENCES:2]).quantile(0.9)
        return nearest(features, own) <= spacing

    @cached_property
    def _references(self) -> tuple[Cameras, list[Embedded], Tensor]:
        tilt = self.settings.views.tilt
        cameras = Cameras.level(ring(REFERENCES)) + Cameras.rings(ring(REFERENCES // 2), (tilt, -tilt))
        roles = {"forgotten object": self.forget_condition(cameras), "override": self.override_condition(cameras)}
        seen = [
            self.embed(
                self.studio.images(condition, Stage("judge/views", f"Generating the judge's views of the {role}", role))
            )
            for role, condition in roles.items()
        ]
        gaps = perceptual(*seen).clamp(min=0)
        applies = within(cameras.turns, self.concept.angles)
        return cameras, seen, applies & (gaps >= ALIKE * gaps[:REFERENCES][applies[:REFERENCES]].max())
