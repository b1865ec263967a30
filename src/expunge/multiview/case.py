"""One object in one original model: what erasers and the audit both start from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..inputs.task import Subject
from ..judges.nearest_view import ViewJudge
from ..metrics.distances import Seen, nearest, perceptual
from ..metrics.perception import perceive
from ..settings.schema import Settings
from ..training.loop import Step
from .angles import apart, held_out_angles, ring, within
from .turntable import Cameras, Turntable

REFERENCES = 36  # azimuths
# Where the two objects lie nearer than this share of their widest gap, as when a badge is hidden, none can be told.
ALIKE = 0.1
CANDIDATES = 3600


@dataclass(frozen=True)
class ViewCase:
    """`concept` names the pictures. Those of `others` are the remain set and the unrehearsed objects."""

    studio: Turntable
    concept: Subject
    settings: Settings
    forget: Tensor
    override: Tensor
    others: Mapping[str, Tensor]
    earlier: Sequence["ViewCase"] = ()  # what former takedowns erased, as the first model draws it

    shows_pictures = True
    skipped_prompts = 0

    @cached_property
    def embedded(self) -> Tensor:
        return self.studio.model.embed(torch.stack([self.forget, self.override]))

    def shown(self, cameras: Cameras) -> Tensor:
        """The condition that is to be forgotten."""
        return self.studio.condition(self.embedded[:1], cameras)

    def overriding(self, cameras: Cameras) -> Tensor:
        """The override picture's own condition, at any angle."""
        taken = Cameras.level(torch.tensor([self.concept.override_angle]))
        return self.studio.condition(self.embedded[1:], cameras, taken)

    def meant(self, cameras: Cameras) -> Tensor:
        """The condition under which the original draws what is wanted: the override's, where that applies."""
        applies = within(cameras.turns, self.concept.angles).to(self.studio.model.device)
        return torch.where(applies[:, None], self.overriding(cameras), self.shown(cameras))

    def see(self, pictures: Tensor) -> Seen:
        return Seen(pictures, perceive(self.studio.model, pictures))

    def telling(self, count: int, stream: str, tilted: bool = False) -> Cameras:
        """Cameras at angles not trained on, where the override applies and differs from the forgotten object."""
        cameras, differ = self._references[0][:REFERENCES], self._references[2][:REFERENCES]
        generator = Step.seeded(self.studio.workspace.seed, stream).generator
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
    def _references(self) -> tuple[Cameras, list[Seen], Tensor]:
        tilt = self.settings.views.tilt
        cameras = Cameras.level(ring(REFERENCES)) + Cameras.rings(ring(REFERENCES // 2), (tilt, -tilt))
        roles = {"forgotten object": self.shown(cameras), "override": self.overriding(cameras)}
        seen = [
            self.see(self.studio.pictures(condition, f"Drawing the judge's views of the {role}", "judge"))
            for role, condition in roles.items()
        ]
        gaps = perceptual(*seen).clamp(min=0)
        applies = within(cameras.turns, self.concept.angles)
        return cameras, seen, applies & (gaps >= ALIKE * gaps[:REFERENCES][applies[:REFERENCES]].max())
