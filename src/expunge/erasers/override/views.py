"""override for novel-view models. A view's partner is the override's view from the same camera."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...models.denoiser import Denoiser, roughly
from ...models.novel_view import NovelView
from ...models.text_to_image import Key
from ...multiview.angles import training_angles, within
from ...multiview.case import ViewCase
from ...multiview.retouching import retouched
from ...multiview.turntable import FRONT, Cameras, Turntable
from ...training.loop import Step
from ..erasure import Erasure
from .exercises import Exercises, distances
from .rehearsal import Group, Rehearsal
from .rounds import Course

FORGOTTEN = 6  # exercises a step
FOCUS = 1.0
PICTURES = 96  # of the forgotten object, as inputs
KEPT_VIEWS, KEPT_PICTURES = 4, 16  # of each object that remains
TRIAL_VIEWS = 48


def erase_views(cases: Sequence[ViewCase]) -> Erasure:
    (case,) = cases
    with roughly():  # the judge's own views are drawn by now
        target, *earlier = (ViewTarget(each, case.studio.model) for each in (case, *case.earlier))
        rehearsal = _rehearsal(case)
    return Course([target], rehearsal, case.settings, case.studio.workspace, {}, earlier).run()


class ViewTarget:
    """No adversary hunts here: the way in is a picture, so many different pictures of the object are shown."""

    def __init__(self, case: ViewCase, model: NovelView) -> None:
        self.case, self.studio, self.settings, self.model = case, case.studio, case.settings.override, model
        step = Step.seeded(self.studio.workspace.seed, "pairs")
        self.cameras = _cameras(self.studio, self.settings.pictures, step)
        self.meant = case.meant(self.cameras)
        self.latents = self.studio.latents(case.shown(self.cameras), "Drawing the object to forget", "pairs")
        self.partners = self.studio.latents(self.meant, "Drawing what is to replace it", "pairs")
        self.views = self.studio.model.decode(self.latents)
        self.inputs, self.taken = _inputs(self.studio, case.forget, self.views, self.cameras, PICTURES, step)
        changed = within(self.cameras.turns, case.concept.angles)
        self.gap = distances(self.latents[changed], self.partners[changed]).mean().item()

    def first_keys(self) -> list[Key]:
        return []

    def hunt(self, student: Denoiser, keys: Sequence[Key], step: Step) -> Iterator[Tensor]:
        return iter(())

    @torch.no_grad()
    def exercises(self, keys: Sequence[Key], step: Step) -> Exercises:
        rows, given = step.choose(len(self.cameras), FORGOTTEN), step.choose(len(self.inputs), FORGOTTEN)
        shown = self.studio.condition(self.inputs[given], self.cameras[rows], self.taken[given])
        away = self.partners[rows] - self.latents[rows]
        # Sampling passes from the one to the other, so every state between them must lead on to the partner.
        part = self.settings.blend * torch.rand(FORGOTTEN, 1, 1, 1, generator=step.generator).to(away)
        noise, times = step.noise(self.studio.model, FORGOTTEN, FOCUS)
        latents, beyond = self.latents[rows] + part * away, self.settings.margin * away
        return Exercises(latents, self.partners[rows], shown, self.meant[rows], noise, times, beyond)

    def trial(self, student: Denoiser, number: int) -> tuple[Key | None, float]:
        """How often fresh pictures of the object still give its views."""
        case, stage = self.case, f"Round {number}: fresh pictures"
        step = Step.seeded(self.studio.workspace.seed, stage)
        inputs, taken = _inputs(self.studio, case.forget, self.views, self.cameras, TRIAL_VIEWS, step)
        condition = self.studio.condition(inputs, case.telling(TRIAL_VIEWS, stage), taken)
        studio = replace(self.studio, model=self.model.with_edit(student.edit))
        scores = case.judge.scores(case.see(studio.pictures(condition, stage)).features)
        return None, (scores > 0).float().mean().item()


def _cameras(studio: Turntable, count: int, step: Step) -> Cameras:
    """Spread over the training angles. Half are level."""
    angles = training_angles(studio.views.interval)
    places = (torch.arange(count) + torch.rand(1, generator=step.generator)) * len(angles) / count
    tilts = (2 * torch.rand(count, generator=step.generator) - 1) * studio.views.tilt
    return Cameras(angles[places.long()], tilts * (torch.arange(count) % 2))


def _inputs(
    studio: Turntable, picture: Tensor, views: Tensor, cameras: Cameras, count: int, step: Step
) -> tuple[Tensor, Cameras]:
    """Embedded pictures of one object, and where each was taken from: its own, and its views. Most are retouched."""
    rows = torch.tensor(step.choose(len(views), count)) + 1
    rows[::3] = 0
    pictures = torch.cat([picture[None], views])[rows]
    plain = count // 4
    pictures[plain:] = retouched(pictures[plain:], step.generator)
    return studio.model.embed(pictures), (FRONT + cameras)[rows]


def _rehearsal(case: ViewCase) -> Rehearsal:
    studio, model = case.studio, case.studio.model
    pictures = torch.stack([case.override, *(case.others[name] for name in case.concept.remain)])
    step, embedded = Step.seeded(studio.workspace.seed, "remain"), model.embed(pictures)
    cameras = [_cameras(studio, KEPT_VIEWS, step) for _ in pictures]
    condition = torch.cat([studio.condition(own[None], each) for own, each in zip(embedded, cameras, strict=True)])
    drawn = studio.latents(condition, "Drawing the objects to keep").split(KEPT_VIEWS)
    groups: list[Group] = []
    for picture, each, latents in zip(pictures, cameras, drawn, strict=True):
        # One view is rehearsed under several pictures, which costs no sampling. A view that passes for the
        # forgotten object is no such picture: its hidden side may be all that differs. Nor is any view of the
        # override, which comes first and is often the object's twin.
        views = model.decode(latents)
        distinct = ~case.resembles(case.see(views).features) & bool(groups)
        sides, places = (views[distinct], each[distinct]) if distinct.any() else (picture[None], FRONT)
        inputs, taken = _inputs(studio, picture, sides, places, KEPT_PICTURES, step)
        rows = torch.arange(KEPT_PICTURES) % KEPT_VIEWS
        groups.append(Group(latents[rows], studio.condition(inputs, each[rows], taken), 1.0))
    return Rehearsal(model, groups, model.blank)
