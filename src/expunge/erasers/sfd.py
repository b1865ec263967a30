"""Perspective-coherent unlearning (Algorithm 2): score forgetting distillation, with skipped sampling.

docs/sfd.md gives the readings of what the paper leaves open.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.novel_view import NovelView
from ..models.sampling import Route, guide, make_scheduler, trajectory
from ..multiview.angles import apart, ring, training_angles
from ..multiview.case import ViewCase
from ..multiview.skipping import References, skipped_steps
from ..multiview.turntable import Cameras
from ..seeds import seed_for
from ..training.loop import Step, Tensors, Training
from ..training.update import GROUP, Update
from .erasure import Erasure

ROLES = ("fake", "generator")
TIMES = (0.02, 0.98)  # as shares


def erase(cases: Sequence[ViewCase]) -> Erasure:
    (case,) = cases
    course, settings = Distillation(case), case.settings.sfd
    start = {f"{role}:{name}": tensor for role in ROLES for name, tensor in course.update.start().items()}
    rates = {f"fake:{GROUP}": settings.fake_rate, f"generator:{GROUP}": settings.rate}
    training = Training(
        course.teacher,
        start,
        course.loss,
        steps=settings.epochs * len(course.angles) * len(ROLES),
        rate=lambda _: rates,
        workspace=case.studio.workspace,
        stage="Fake score and generator in turn",
        notes=course.notes,
        momentum=0.0,
    )
    return Erasure(course.update.merged(_own(training.finish(), "generator"), torch.float32), rank=course.update.rank)


class Distillation:
    """Even steps train the fake score, and odd steps the generator, on the same sample. Rows to keep come first."""

    def __init__(self, case: ViewCase) -> None:
        self.case, self.teacher, self.settings = case, case.studio.model, case.settings.sfd
        self.sampling = replace(case.settings.sampling, sampler="ddim", steps=self.settings.steps)
        self.times = make_scheduler(self.teacher, self.sampling).timesteps.to(self.teacher.device)
        update = Update.of(self.teacher, case.settings.hardware, copies=len(ROLES))
        self.update = replace(update, spreads=dict.fromkeys(update.spreads, 1.0))  # the paper's rates are absolute
        turns = training_angles(case.settings.views.interval)
        between = turns[apart(turns[:, None], ring(case.settings.skipping.references)).amin(dim=1) > 1e-3]
        self.angles = between if len(between) else turns
        kept = [case.override, *(case.others[name] for name in case.concept.remain)]
        self.remain = self.teacher.embed(torch.stack(kept))
        weights = torch.tensor([self.settings.remain_weight, self.settings.forget_weight]) / self.settings.batch
        self.weights = weights.repeat_interleave(self.settings.batch).to(self.teacher.device)
        self.notes: dict[str, Any] = {}
        self.sampled: tuple[int, Tensor, int] | None = None

    def loss(self, tensors: Tensors, step: Step) -> Tensor:
        turn, generating = divmod(step.index, len(ROLES))
        fake = self._network(tensors, "fake", trains=not generating)
        generator = self._network(tensors, "generator", trains=bool(generating))
        shown, meant = self._conditions(turn)
        clean = self._generate(generator, shown, turn)
        noise, times = step.noise(self.teacher, len(clean))
        times = (TIMES[0] * self.teacher.timesteps + (TIMES[1] - TIMES[0]) * times).long()
        noisy = self.teacher.add_noise(clean, noise, times)
        if not generating:  # L_fn: the fake score learns what the generator draws
            errors = F.mse_loss(fake.predict(noisy, times, shown), fake.target(clean, noise, times), reduction="none")
            return errors.flatten(1).mean(dim=1) @ self.weights
        # L_g: the override conditions the teacher alone.
        true, seeming = self.teacher.estimate(noisy, times, meant), fake.estimate(noisy, times, shown)
        terms = (true - seeming) * (true - clean - self.settings.alpha * (true - seeming))
        scales = (clean - true).detach().abs().flatten(1).mean(dim=1).clamp(min=1e-5)
        return (terms.flatten(1).mean(dim=1) / scales) @ self.weights

    def _network(self, tensors: Tensors, role: str, trains: bool) -> NovelView:
        with torch.set_grad_enabled(trains):
            return self.teacher.with_edit(self.update.merged(_own(tensors, role)))

    def _place(self, turn: int) -> tuple[Tensor, list[int], Tensor]:
        """Lines 3 and 5: the epoch's embedded pictures and their seeds, and this turn's angle for each."""
        epoch, place = divmod(turn, len(self.angles))
        seed, batch = self.case.studio.workspace.seed, self.settings.batch
        # Epochs walk through the remain set, so that few epochs still see as much of it as they can.
        order = torch.randperm(len(self.remain), generator=Step.seeded(seed, "remain").generator)
        kept = self.remain[order[torch.arange(epoch * batch, (epoch + 1) * batch) % len(order)]]
        angles = self.angles[torch.randperm(len(self.angles), generator=Step.seeded(seed, "angles", epoch).generator)]
        embedded = torch.cat([kept, self.case.embedded[:1].expand(batch, -1)])
        return (
            embedded,
            [seed_for(seed, "sfd", epoch, row) for row in range(2 * batch)],
            angles[place].expand(2 * batch),
        )

    def _conditions(self, turn: int) -> tuple[Tensor, Tensor]:
        embedded, _, turns = self._place(turn)
        cameras, batch = Cameras.level(turns), self.settings.batch
        shown = self.case.studio.condition(embedded, cameras)
        return shown, torch.cat([shown[:batch], self.case.meant(cameras[batch:])])

    def _generate(self, generator: NovelView, shown: Tensor, turn: int) -> Tensor:
        """The guided clean estimate at a random step of sampling. Gradients pass through that step alone."""
        if self.sampled is None or self.sampled[0] != turn:
            stop = Step.seeded(self.case.studio.workspace.seed, "stop", turn).choose(self.sampling.steps, 1)[0]
            self.sampled = turn, self._sample(generator, shown, turn, stop), stop
        _, latents, stop = self.sampled
        both = torch.cat([generator.blank.expand_as(shown), shown])
        estimates = generator.estimate(torch.cat([latents, latents]), self.times[stop].expand(len(both)), both)
        unguided, guided = estimates.chunk(2)
        return guide(unguided, guided, self.sampling.guidance)

    @torch.no_grad()
    def _sample(self, generator: NovelView, shown: Tensor, turn: int, stop: int) -> Tensor:
        embedded, seeds, turns = self._place(turn)
        route, begin, skipping = Route(), 0, self.case.settings.skipping
        if self.settings.skip:
            studio = replace(self.case.studio, model=generator, sampling=self.sampling)
            if self.notes.get("epoch") != (epoch := turn // len(self.angles)):  # line 4
                self.notes.update(epoch=epoch, states=References.draw(studio, skipping, embedded, seeds).states)
            references = References(studio, skipping, embedded, 0.0, self.notes["states"])
            begin = min(stop, skipped_steps(turns, skipping, self.sampling.steps)[0])
            route = references.route(torch.arange(len(turns)), turns, begin)
        return next(
            islice(trajectory(generator, shown, generator.blank, seeds, self.sampling, route), stop - begin, None)
        )


def _own(tensors: Tensors, role: str) -> Tensors:
    return {name.removeprefix(f"{role}:"): tensor for name, tensor in tensors.items() if name.startswith(f"{role}:")}
