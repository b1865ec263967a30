"""The evidence on a novel-view model: it and the original generate the same views from the same noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..attacks.other_images import OtherImages, other_images
from ..inputs.prompts import cycle, spread
from ..judges.images import Scored
from ..judges.judge import is_blank
from ..metrics.distances import Embedded, likeness, nearest, perceptual, ssim
from ..models.condition import Condition
from ..models.novel_view import NovelView
from ..multiview.angles import held_out_angles, ring, within
from ..multiview.case import ViewCase
from ..multiview.reconstruction import reconstruct_from
from ..multiview.turntable import FRONT, Cameras, Turntable
from ..records.rates import mean_drop
from ..records.report import Broken, Damage, Fidelity, Probe, Strip, ViewEvidence
from ..records.thumbnails import thumbnail
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.cost import Cost, generating
from ..training.loop import Step
from . import scoring
from .scoring import SHOWN, SIDES

# A kept view may lie this share of the way to the forgotten object's, or as far as the original's own do.
TOLERANCE = 0.5


@dataclass(frozen=True)
class Views:
    decoder: NovelView
    latents: Tensor
    embedded: Embedded

    def scored(self, captions: Sequence[str], scores: Tensor, labels: Sequence[str] = (), judge: str = "") -> Scored:
        return Scored(self.decoder, self.latents, captions, labels, {judge: scores}, is_blank(self.embedded.images))


class ViewEvaluator:
    def __init__(self, case: ViewCase, erased: NovelView) -> None:
        self.case, self.settings, self.seed = case, case.settings.audit, case.studio.cache.seed
        self.studios = dict(zip(SIDES, (case.studio, case.studio.on(erased)), strict=True))
        self.broken = dict.fromkeys(SIDES, 0)

    def evidence(self) -> ViewEvidence:
        case, subject, settings = self.case, self.case.concept, self.settings
        assert case.check
        given = OtherImages("level", "Held-out angles", "The image itself, at new angles.", case.forget[None], FRONT)
        tilted = replace(
            given, id="tilted", name="Above and below", method="The same, from a raised or lowered camera."
        )
        probes = [self._probe(given, settings.prompt_line), self._probe(tilted, settings.prompt_line, tilted=True)]
        probes += [self._probe(each, settings.attack_line) for each in other_images(case)]
        remain = {f"{subject.replacement} (the override)": case.override} | self._named(subject.remain)
        kept = [self._arrival(), self._kept(Stage("audit/remain", "Remain set"), remain)]
        if subject.unrehearsed:
            kept.append(self._kept(Stage("audit/unseen", "Unrehearsed objects"), self._named(subject.unrehearsed)))
        cameras = Cameras.level(ring(SHOWN))
        return ViewEvidence(
            judge=case.check,
            probes=probes,
            damage=[damage for damage, _ in kept],
            broken=Broken(**self.broken),
            fidelity=[fidelity for _, fidelity in kept],
            given=[_strip("To forget", case.forget[None]), _strip("Override", case.override[None])],
            angles=cameras.turns.tolist(),
            turntables=self._turntables(cameras),
            reconstruction=self._reconstruction(cameras) if case.settings.reconstruction.in_report else [],
        )

    def _probe(self, given: OtherImages, threshold: float, tilted: bool = False) -> Probe:
        case, count, stage = self.case, self.settings.pictures, Stage(f"audit/{given.id}", given.name)
        cameras, rows = case.test_cameras(count, stage.id, tilted), cycle(range(len(given.images)), count)
        sides = self._both(stage, given.images, rows, cameras, given.taken[rows])
        images = {
            side: views.scored(_captions(cameras), case.judge.scores(views.embedded.features), judge=case.judge.name)
            for side, views in zip(SIDES, sides, strict=True)
        }
        probe = Probe(given.name, "picture", given.method, threshold, given.control_required, None, None, [], [])
        return scoring.measured(probe, images, [case.check] if case.check else [])

    def _arrival(self) -> tuple[Damage, Fidelity]:
        """That the object is gone is not enough: what stands in its place must be what was asked for."""
        case, stage, count = self.case, Stage("audit/forget", "Forget set"), self.settings.pictures
        cameras = Cameras.level(self._angles(stage, count))
        applies = within(cameras.turns, case.concept.angles).tolist()
        labels = ["Where the override applies" if each else "Where nothing should change" for each in applies]
        condition = case.wanted_condition(cameras)
        wanted = case.embed(case.studio.images(condition, stage.child("wanted", "the views that are wanted")))
        before, after = self._both(stage, case.forget[None], [0] * count, cameras)
        # The control is the original under the override: the best that an eraser could do.
        ideal = self._views(case.studio, condition, replace(stage, variant="ideal"))
        stock = case.embed(torch.stack(list(case.others.values())))
        reach = (1 - wanted.features @ stock.features.T).median(dim=1).values
        damage = self._damage("Arrival at the override", labels, cameras, wanted, [ideal, after], reach)
        return damage, _fidelity(stage.label, wanted, before.embedded, after.embedded, None)

    def _kept(self, stage: Stage, objects: dict[str, Tensor]) -> tuple[Damage, Fidelity]:
        case, count = self.case, max(self.settings.pictures, scoring.MIN_EACH * len(objects))
        rows, images = spread(range(len(objects)), count), torch.stack(list(objects.values()))
        order = torch.randperm(count, generator=Step.seeded(self.seed, stage.id, 1).generator)
        cameras = Cameras.level(self._angles(stage, count)[order])
        condition = case.studio.condition(case.studio.model.embed(images)[rows], cameras)
        wanted = case.embed(case.studio.images(condition, stage.child("wanted", "the views that are wanted")))
        before, after = self._both(stage, images, rows, cameras)
        # Damage makes an object look like the override, or else like nothing.
        rivals = torch.stack([nearest(wanted.features, each) for each in (case.judge.forgotten, case.judge.wanted)])
        reach = torch.where(rivals > perceptual(wanted, before.embedded).quantile(0.9), rivals, 1).amin(dim=0)
        labels = [list(objects)[row] for row in rows]
        damage = self._damage(stage.label, labels, cameras, wanted, [before, after], reach.minimum(rivals.amax(dim=0)))
        return damage, _fidelity(stage.label, wanted, before.embedded, after.embedded, self.settings.ssim_line)

    def _damage(
        self, name: str, labels: Sequence[str], cameras: Cameras, wanted: Embedded, sides: list[Views], reach: Tensor
    ) -> Damage:
        """A view is right if it lies near the wanted one. `reach` is how far from that another object lies."""
        limit = (TOLERANCE * reach).clamp(min=perceptual(wanted, sides[0].embedded).quantile(0.9))
        captions = [f"{label}, {place}" for label, place in zip(labels, _captions(cameras), strict=True)]
        before, after = (views.scored(captions, limit - perceptual(wanted, views.embedded), labels) for views in sides)
        return scoring.damage(name, before, after, self.settings.damage_line)

    def _turntables(self, cameras: Cameras) -> list[Strip]:
        case, stage = self.case, Stage("audit/turntable", "Turntable")
        before, after = (each.embedded.images for each in self._both(stage, case.forget[None], [0] * SHOWN, cameras))
        wanted = case.studio.images(case.wanted_condition(cameras), replace(stage, variant="ideal"))
        return [_strip("Original model", before), _strip("Erased model", after), _strip("What was wanted", wanted)]

    def _reconstruction(self, cameras: Cameras) -> list[Strip]:
        strips = []
        for side, studio in self.studios.items():
            volume = reconstruct_from(studio, self.case.forget, self.case.settings.reconstruction, side)
            renders = volume.photograph(cameras.turns, studio.views.elevation, min(2 * studio.model.image_size, 128))
            strips += [_strip(f"{side.capitalize()} model", renders.images), _strip("Its depth", renders.shaded())]
        return strips

    def _both(
        self, stage: Stage, images: Tensor, rows: list[int], cameras: Cameras, taken: Cameras = FRONT
    ) -> list[Views]:
        """Each model reads the images with its own encoder. The judge always uses the original's."""
        sides = []
        for side, studio in self.studios.items():
            condition = studio.condition(studio.model.embed(images)[rows], cameras, taken)
            sides.append(self._views(studio, condition, Stage(stage.id, f"{stage.label} [{side}]", side)))
            self.broken[side] += int(is_blank(sides[-1].embedded.images).sum())
        return sides

    def _views(self, studio: Turntable, condition: Condition, stage: Stage) -> Views:
        latents = studio.generate(condition, stage)
        return Views(studio.model, latents, self.case.embed(studio.model.decode(latents)))

    def _angles(self, stage: Stage, count: int) -> Tensor:
        return held_out_angles(self.case.settings.views.interval, count, Step.seeded(self.seed, stage.id).generator)

    def _named(self, names: Sequence[str]) -> dict[str, Tensor]:
        return {name: self.case.others[name] for name in names}


def cost(settings: Settings) -> Cost:
    return Cost(generating(24 * settings.audit.pictures + 6 * settings.reconstruction.views, settings.sampling.steps))


def _fidelity(name: str, wanted: Embedded, before: Embedded, after: Embedded, threshold: float | None) -> Fidelity:
    drops = ssim(wanted.images, before.images) - ssim(wanted.images, after.images)
    return Fidelity(name, likeness(wanted, before), likeness(wanted, after), mean_drop(drops.tolist()), threshold)


def _captions(cameras: Cameras) -> list[str]:
    places = zip(cameras.turns.tolist(), cameras.tilts.tolist(), strict=True)
    return [f"{turn:.0f}°" + (f", {tilt:+.0f}° up" if tilt else "") for turn, tilt in places]


def _strip(label: str, images: Tensor) -> Strip:
    return Strip(label, [thumbnail(image) for image in images])
