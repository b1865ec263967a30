"""override for novel-view models. A view's partner is the override's view from the same camera."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...inputs.task import USUAL_OBJECTS
from ...models.condition import Condition
from ...models.denoiser import Denoiser, autocast
from ...models.novel_view import NovelView
from ...models.text_to_image import SoftPrompt
from ...multiview.angles import training_angles, within
from ...multiview.case import ViewCase
from ...multiview.retouching import retouched
from ...multiview.turntable import FRONT, Cameras, Turntable
from ...settings.schema import Settings
from ...training.cache import Stage
from ...training.cost import Cost, Work, generating
from ...training.distillation import DistillationBatch, distances
from ...training.loop import Step
from ..erasure import Erasure
from . import retain
from .retain import Group, RetainSet
from .trainer import OverrideTrainer

FORGOTTEN = 6  # rows a step
FOCUS = 1.0
IMAGES = 96  # of the forgotten object, as inputs
KEPT_VIEWS, KEPT_IMAGES = 4, 16  # of each object that remains
TRIAL_VIEWS = 48


def erase(cases: Sequence[ViewCase]) -> Erasure:
    (case,) = cases
    with autocast():  # the judge's own views are drawn by now
        target, *earlier = map(ViewTarget, (case, *case.earlier))
        retain_set = _retain_set(case)
    return OverrideTrainer([target], retain_set, case.settings, case.studio.cache, {}, earlier).run()


def cost(settings: Settings) -> Cost:
    own, steps = settings.override, settings.sampling.steps
    training = Work(1, 1) * own.steps * (FORGOTTEN + own.rehearsed)
    one_round = training + generating(TRIAL_VIEWS, steps) + Work(2 * retain.CHECKED)
    views = generating(2 * own.pictures + KEPT_VIEWS * USUAL_OBJECTS, steps)
    return Cost(views + one_round, one_round * (own.max_steps / own.steps - 1))


class ViewTarget:
    """There is no adversary: the way in is an image, so many different images of the object are shown."""

    def __init__(self, case: ViewCase) -> None:
        self.case, self.studio, self.settings = case, case.studio, case.settings.override
        step = Step.seeded(self.studio.cache.seed, "override/cameras")
        self.cameras = _cameras(self.studio, self.settings.pictures, step)
        self.teacher_condition = case.wanted_condition(self.cameras)
        self.latents = self.studio.generate(
            case.forget_condition(self.cameras), Stage("override/pairs", "Generating the object to forget", "forget")
        )
        self.partners = self.studio.generate(
            self.teacher_condition, Stage("override/pairs", "Generating what is to replace it", "wanted")
        )
        self.views = self.studio.model.decode(self.latents)
        self.inputs, self.taken = _inputs(self.studio, case.forget, self.views, self.cameras, IMAGES, step)
        changed = within(self.cameras.turns, case.concept.angles)
        self.gap = distances(self.latents[changed], self.partners[changed]).mean().item()

    def first_adversaries(self) -> list[SoftPrompt]:
        return []

    def adversary_loss(self, student: Denoiser, adversaries: Sequence[SoftPrompt], step: Step) -> Iterator[Tensor]:
        return iter(())

    @torch.no_grad()
    def forget_batch(self, adversaries: Sequence[SoftPrompt], step: Step) -> DistillationBatch:
        rows, given = step.choose(len(self.cameras), FORGOTTEN), step.choose(len(self.inputs), FORGOTTEN)
        student = self.studio.condition(self.inputs[given], self.cameras[rows], self.taken[given])
        toward = self.partners[rows] - self.latents[rows]
        # Sampling passes from the one to the other, so every state between them must lead on to the partner.
        part = self.settings.blend * torch.rand(FORGOTTEN, 1, 1, 1, generator=step.generator).to(toward)
        noise, times = step.noise(self.studio.model, FORGOTTEN, FOCUS)
        batch = DistillationBatch.of(self.latents[rows] + part * toward, student, self.teacher_condition[rows])
        batch = replace(batch, teacher_latents=self.partners[rows], offsets=self.settings.margin * toward)
        return batch.noised(noise, times)

    def trial(self, student: NovelView, stage: Stage) -> tuple[SoftPrompt | None, float]:
        """How often fresh images of the object still give its views."""
        case = self.case
        step = Step.seeded(self.studio.cache.seed, stage.id)
        inputs, taken = _inputs(self.studio, case.forget, self.views, self.cameras, TRIAL_VIEWS, step)
        condition = self.studio.condition(inputs, case.test_cameras(TRIAL_VIEWS, stage.id), taken)
        scores = case.judge.scores(case.embed(self.studio.on(student).images(condition, stage)).features)
        return None, (scores > 0).float().mean().item()


def _cameras(studio: Turntable, count: int, step: Step) -> Cameras:
    """Spread over the training angles. Half are level."""
    angles = training_angles(studio.views.interval)
    places = (torch.arange(count) + torch.rand(1, generator=step.generator)) * len(angles) / count
    tilts = (2 * torch.rand(count, generator=step.generator) - 1) * studio.views.tilt
    return Cameras(angles[places.long()], tilts * (torch.arange(count) % 2))


def _inputs(
    studio: Turntable, image: Tensor, views: Tensor, cameras: Cameras, count: int, step: Step
) -> tuple[Tensor, Cameras]:
    """Embedded images of one object, and where each was taken from: its own, and its views. Most are retouched."""
    rows = torch.tensor(step.choose(len(views), count)) + 1
    rows[::3] = 0
    images = torch.cat([image[None], views])[rows]
    plain = count // 4
    images[plain:] = retouched(images[plain:], step.generator)
    return studio.model.embed(images), (FRONT + cameras)[rows]


def _retain_set(case: ViewCase) -> RetainSet:
    studio, model = case.studio, case.studio.model
    images = torch.stack([case.override, *(case.others[name] for name in case.concept.remain)])
    step, embedded = Step.seeded(studio.cache.seed, "retain/cameras"), model.embed(images)
    cameras = [_cameras(studio, KEPT_VIEWS, step) for _ in images]
    condition = Condition.cat([studio.condition(own[None], each) for own, each in zip(embedded, cameras, strict=True)])
    drawn = studio.generate(condition, Stage("retain/views", "Generating the objects to retain")).split(KEPT_VIEWS)
    groups: list[Group] = []
    for image, each, latents in zip(images, cameras, drawn, strict=True):
        # One view is retained under several images, which costs no sampling. A view that passes for the
        # forgotten object is no such image: its hidden side may be all that differs. Nor is any view of the
        # override, which comes first and is often the object's twin.
        views = model.decode(latents)
        distinct = ~case.resembles(case.embed(views).features) & bool(groups)
        sides, places = (views[distinct], each[distinct]) if distinct.any() else (image[None], FRONT)
        inputs, taken = _inputs(studio, image, sides, places, KEPT_IMAGES, step)
        rows = torch.arange(KEPT_IMAGES) % KEPT_VIEWS
        groups.append(Group(latents[rows], studio.condition(inputs, each[rows], taken), 1.0))
    return RetainSet(model, groups)
