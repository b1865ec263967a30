"""The audit of a novel-view model: both models draw the same views from the same noise, by full sampling."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..attacks.pictures import OtherPictures, other_pictures
from ..inputs.prompts import cycle, spread
from ..judges.judge import is_blank
from ..metrics.distances import Seen, likeness, nearest, perceptual, ssim
from ..models.novel_view import NovelView
from ..multiview.angles import held_out_angles, ring, within
from ..multiview.case import ViewCase
from ..multiview.reconstruction import reconstruct_from
from ..multiview.turntable import FRONT, Cameras
from ..report.intervals import mean_fall
from ..report.record import Broken, Damage, Fidelity, JudgeCheck, Probe, Strip, ViewEvidence
from ..report.thumbnails import thumbnail
from ..training.loop import Step
from .judged import SHOWN, Judged, compare, evenly, pairs
from .measuring import MIN_EACH, SIDES

# A kept view may lie this share of the way to the forgotten object's, or as far as the original's own do.
TOLERANCE = 0.5


class ViewAuditor:
    def __init__(self, case: ViewCase, erased: NovelView) -> None:
        self.case, self.lines, self.seed = case, case.settings.audit, case.studio.workspace.seed
        self.studios = dict(zip(SIDES, (case.studio, replace(case.studio, model=erased)), strict=True))
        self.broken = dict.fromkeys(SIDES, 0)

    def gather(self, check: JudgeCheck) -> ViewEvidence:
        case, subject = self.case, self.case.concept
        given = OtherPictures(
            "Held-out angles", "The picture itself, at angles not trained on.", case.forget[None], FRONT
        )
        tilted = replace(given, name="Above and below", method="The picture itself, with the camera raised or lowered.")
        probes = [self._probe(given, self.lines.prompt_line), self._probe(tilted, self.lines.prompt_line, tilted=True)]
        probes += [self._probe(each, self.lines.attack_line) for each in other_pictures(case)]
        remain = {f"{subject.replacement} (the override)": case.override} | self._named(subject.remain)
        kept = [self._arrival(), self._kept("Remain set", remain)]
        kept += [self._kept("Unrehearsed objects", self._named(subject.unrehearsed))] if subject.unrehearsed else []
        cameras = Cameras.level(ring(SHOWN))
        return ViewEvidence(
            judge=check,
            probes=probes,
            damage=[damage for damage, _ in kept],
            broken=Broken(**self.broken),
            fidelity=[fidelity for _, fidelity in kept],
            given=[_strip("To forget", case.forget[None]), _strip("Override", case.override[None])],
            angles=cameras.turns.tolist(),
            turntables=self._turntables(cameras),
            reconstruction=self._reconstruction(cameras) if case.settings.reconstruction.in_report else [],
        )

    def _probe(self, given: OtherPictures, line: float, tilted: bool = False) -> Probe:
        case, count = self.case, self.lines.pictures
        cameras, rows = case.telling(count, given.name, tilted), cycle(range(len(given.pictures)), count)

        def judged(side: str) -> Judged:
            latents, seen = self._draw(side, given.name, given.pictures, rows, cameras, given.taken[rows])
            return self._judged(side, latents, seen, case.judge.scores(seen.features))

        before, after = map(judged, SIDES)
        return Probe(
            name=given.name,
            needs="picture",
            method=given.method,
            line=line,
            control_required=given.control_required,
            original=before.rate,
            erased=after.rate,
            examples=pairs(_captions(cameras), before, after, evenly(count)),
            worst=after.plainest(),
        )

    def _arrival(self) -> tuple[Damage, Fidelity]:
        """That the object is gone is not enough: what stands in its place must be what was asked for."""
        case, name, count = self.case, "Forget set", self.lines.pictures
        cameras = Cameras.level(self._angles(name, count))
        applies = within(cameras.turns, case.concept.angles).tolist()
        words = ["Where the override applies" if each else "Where nothing should change" for each in applies]
        wanted = case.see(case.studio.pictures(case.meant(cameras), f"{name}: the views that are wanted"))
        (_, old), new = (self._draw(side, name, case.forget[None], [0] * count, cameras) for side in SIDES)
        # The control is the original under the override: the best that an eraser could do.
        ideal = case.studio.latents(case.meant(cameras), f"{name}: the original under the override", name)
        drawn = (ideal, case.see(case.studio.model.decode(ideal))), new
        stock = case.see(torch.stack(list(case.others.values())))
        reach = (1 - wanted.features @ stock.features.T).median(dim=1).values
        damage = self._damage("Arrival at the override", words, cameras, wanted, drawn, reach)
        return damage, _fidelity(name, wanted, old, new[1], None)

    def _kept(self, name: str, objects: dict[str, Tensor]) -> tuple[Damage, Fidelity]:
        case, count = self.case, max(self.lines.pictures, MIN_EACH * len(objects))
        rows, pictures = spread(range(len(objects)), count), torch.stack(list(objects.values()))
        order = torch.randperm(count, generator=Step.seeded(self.seed, name, 1).generator)
        cameras = Cameras.level(self._angles(name, count)[order])
        condition = case.studio.condition(case.studio.model.embed(pictures)[rows], cameras)
        wanted = case.see(case.studio.pictures(condition, f"{name}: the views that are wanted"))
        drawn = [self._draw(side, name, pictures, rows, cameras) for side in SIDES]
        # Damage makes an object look like the override, or else like nothing.
        rivals = torch.stack([nearest(wanted.features, each) for each in (case.judge.forgotten, case.judge.wanted)])
        reach = torch.where(rivals > perceptual(wanted, drawn[0][1]).quantile(0.9), rivals, 1).amin(dim=0)
        words = [list(objects)[row] for row in rows]
        damage = self._damage(name, words, cameras, wanted, drawn, reach.minimum(rivals.amax(dim=0)))
        return damage, _fidelity(name, wanted, drawn[0][1], drawn[1][1], self.lines.ssim_line)

    def _damage(
        self,
        name: str,
        words: Sequence[str],
        cameras: Cameras,
        wanted: Seen,
        drawn: Sequence[tuple[Tensor, Seen]],
        reach: Tensor,
    ) -> Damage:
        """A view is right if it lies near the wanted one. `reach` is how far from that another object lies."""
        limit = (TOLERANCE * reach).clamp(min=perceptual(wanted, drawn[0][1]).quantile(0.9))
        before, after = (
            self._judged(side, latents, seen, limit - perceptual(wanted, seen))
            for side, (latents, seen) in zip(SIDES, drawn, strict=True)
        )
        captions = [f"{word}, {place}" for word, place in zip(words, _captions(cameras), strict=True)]
        return compare(name, words, captions, before, after, self.lines.damage_line)

    def _turntables(self, cameras: Cameras) -> list[Strip]:
        drawn = (self._draw(side, "Turntable", self.case.forget[None], [0] * len(cameras), cameras) for side in SIDES)
        before, after = (seen.pictures for _, seen in drawn)
        wanted = self.case.studio.pictures(
            self.case.meant(cameras), "Turntable: the views that are wanted", "Turntable"
        )
        return [_strip("Original model", before), _strip("Erased model", after), _strip("What was wanted", wanted)]

    def _reconstruction(self, cameras: Cameras) -> list[Strip]:
        strips = []
        for side, studio in self.studios.items():
            volume = reconstruct_from(studio, self.case.forget, self.case.settings.reconstruction, f"{side} model")
            renders = volume.photograph(cameras.turns, studio.views.elevation, min(2 * studio.model.picture_size, 128))
            strips += [_strip(f"{side.capitalize()} model", renders.pictures), _strip("Its depth", renders.shaded())]
        return strips

    def _draw(
        self, side: str, name: str, pictures: Tensor, rows: list[int], cameras: Cameras, taken: Cameras = FRONT
    ) -> tuple[Tensor, Seen]:
        """Each model reads the pictures with its own encoder. The judge always uses the original's."""
        studio = self.studios[side]
        condition = studio.condition(studio.model.embed(pictures)[rows], cameras, taken)
        latents = studio.latents(condition, f"{name}: {side} draws", name)
        seen = self.case.see(studio.model.decode(latents))
        self.broken[side] += int(is_blank(seen.pictures).sum())
        return latents, seen

    def _judged(self, side: str, latents: Tensor, seen: Seen, scores: Tensor) -> Judged:
        return Judged(self.studios[side].model, latents, scores, is_blank(seen.pictures))

    def _angles(self, name: str, count: int) -> Tensor:
        return held_out_angles(self.case.settings.views.interval, count, Step.seeded(self.seed, name).generator)

    def _named(self, names: Sequence[str]) -> dict[str, Tensor]:
        return {name: self.case.others[name] for name in names}


def _fidelity(name: str, wanted: Seen, before: Seen, after: Seen, line: float | None) -> Fidelity:
    falls = ssim(wanted.pictures, before.pictures) - ssim(wanted.pictures, after.pictures)
    return Fidelity(name, likeness(wanted, before), likeness(wanted, after), mean_fall(falls.tolist()), line)


def _captions(cameras: Cameras) -> list[str]:
    places = zip(cameras.turns.tolist(), cameras.tilts.tolist(), strict=True)
    return [f"{turn:.0f}°" + (f", {tilt:+.0f}° up" if tilt else "") for turn, tilt in places]


def _strip(label: str, pictures: Tensor) -> Strip:
    return Strip(label, [thumbnail(picture) for picture in pictures])
