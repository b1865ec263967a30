"""Perspective-coherent unlearning (Algorithm 2): score forgetting distillation, with skipped sampling.

docs/methods/sfd.md gives the readings of what the paper leaves open.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from ..models.condition import Condition
from ..models.novel_view import NovelView
from ..models.sampling import SamplerOptions, guide, trajectory
from ..multiview.angles import apart, ring, training_angles
from ..multiview.case import ViewCase
from ..multiview.skipping import References, skipped_steps
from ..multiview.turntable import Cameras
from ..seeds import seed_for
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.cost import Cost, Work
from ..training.distillation import distances
from ..training.loop import Step, Tensors, Training
from ..training.update import GROUP, Update
from .erasure import Erasure, Method

ROLES = ("fake", "generator")
TIMES = (0.02, 0.98)


def erase(cases: Sequence[ViewCase]) -> Erasure:
    (case,) = cases
    distillation, settings = ScoreForgetting(case), case.settings.sfd
    update = distillation.update
    training = Training(
        distillation.teacher,
        {f"{role}:{name}": tensor for role in ROLES for name, tensor in update.start().items()},
        distillation.loss,
        settings.epochs * len(distillation.angles) * len(ROLES),
        lambda _: {f"fake:{GROUP}": settings.fake_rate, f"generator:{GROUP}": settings.rate},
        case.studio.cache,
        Stage("sfd", "Fake score and generator in turn"),
        notes=distillation.notes,
        momentum=0.0,
    )
    return Erasure(update.edit(_own(training.finish(), "generator"), torch.float32), rank=update.rank)


def cost(settings: Settings) -> Cost:
    own = settings.sfd
    samples = own.epochs * 360 / settings.views.interval * 2 * own.batch
    return Cost(Work(own.steps * (0.5 if own.skip else 1) + 2, 5) * samples)


def trained(model: NovelView, settings: Settings) -> int:
    return len(ROLES) * Update.of(model, settings.hardware, len(ROLES)).size


class ScoreForgetting:
    """Even steps train the fake score, and odd steps the generator, on the same sample. Rows to keep come first."""

    def __init__(self, case: ViewCase) -> None:
        self.case, self.teacher, self.settings = case, case.studio.model, case.settings.sfd
        self.sampling = replace(case.settings.sampling, sampler="ddim", steps=self.settings.steps)
        self.times = self.teacher.schedule.sampler(self.sampling).times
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
        turn, trains_generator = divmod(step.index, len(ROLES))
        fake = self._network(tensors, "fake", trains=not trains_generator)
        generator = self._network(tensors, "generator", trains=bool(trains_generator))
        condition, teacher_condition = self._conditions(turn)
        clean = self._generate(generator, condition, turn)
        noise, times = step.noise(self.teacher, len(clean))
        times = TIMES[0] + (TIMES[1] - TIMES[0]) * times
        noisy = self.teacher.add_noise(clean, noise, times)
        if not trains_generator:  # L_fn: the fake score learns what the generator draws
            return (
                distances(fake.predict(noisy, times, condition), fake.schedule.target(clean, noise, times))
                @ self.weights
            )
        # L_g: the override conditions the teacher alone.
        true, seeming = self.teacher.estimate(noisy, times, teacher_condition), fake.estimate(noisy, times, condition)
        terms = (true - seeming) * (true - clean - self.settings.alpha * (true - seeming))
        scales = (clean - true).detach().abs().flatten(1).mean(dim=1).clamp(min=1e-5)
        return (terms.flatten(1).mean(dim=1) / scales) @ self.weights

    def _network(self, tensors: Tensors, role: str, trains: bool) -> NovelView:
        own = {name: tensor if trains else tensor.detach() for name, tensor in _own(tensors, role).items()}
        return self.teacher.with_edit(self.update.edit(own))

    def _place(self, turn: int) -> tuple[Tensor, list[int], Tensor]:
        """Lines 3 and 5: the epoch's embedded images and their seeds, and this turn's angle for each."""
        epoch, place = divmod(turn, len(self.angles))
        seed, batch = self.case.studio.cache.seed, self.settings.batch
        # Epochs walk through the remain set, so that few epochs still see as much of it as they can.
        order = torch.randperm(len(self.remain), generator=Step.seeded(seed, "sfd/remain").generator)
        kept = self.remain[order[torch.arange(epoch * batch, (epoch + 1) * batch) % len(order)]]
        angles = self.angles[
            torch.randperm(len(self.angles), generator=Step.seeded(seed, "sfd/angles", epoch).generator)
        ]
        embedded = torch.cat([kept, self.case.embedded[:1].expand(batch, -1)])
        return (
            embedded,
            [seed_for(seed, "sfd", epoch, row) for row in range(2 * batch)],
            angles[place].expand(2 * batch),
        )

    def _conditions(self, turn: int) -> tuple[Condition, Condition]:
        embedded, _, turns = self._place(turn)
        cameras, batch = Cameras.level(turns), self.settings.batch
        condition = self.case.studio.condition(embedded, cameras)
        return condition, Condition.cat([condition[:batch], self.case.wanted_condition(cameras[batch:])])

    def _generate(self, generator: NovelView, condition: Condition, turn: int) -> Tensor:
        """The guided clean estimate at a random step of sampling. Gradients pass through that step alone."""
        if self.sampled is None or self.sampled[0] != turn:
            stop = Step.seeded(self.case.studio.cache.seed, "sfd/stop", turn).choose(self.sampling.steps, 1)[0]
            self.sampled = turn, self._sample(generator, condition, turn, stop), stop
        _, latents, stop = self.sampled
        both = Condition.cat([generator.blank.expand(len(condition)), condition])
        estimates = generator.estimate(torch.cat([latents, latents]), self.times[stop], both)
        unguided, guided = estimates.chunk(2)
        return guide(unguided, guided, self.sampling.guidance)

    @torch.no_grad()
    def _sample(self, generator: NovelView, condition: Condition, turn: int, stop: int) -> Tensor:
        embedded, seeds, turns = self._place(turn)
        options, begin, skipping = SamplerOptions(), 0, self.case.settings.skipping
        if self.settings.skip:
            studio = replace(self.case.studio, model=generator, sampling=self.sampling)
            if self.notes.get("epoch") != (epoch := turn // len(self.angles)):  # line 4
                self.notes.update(epoch=epoch, states=References.generate(studio, skipping, embedded, seeds).states)
            references = References(studio, skipping, embedded, 0.0, self.notes["states"])
            begin = min(stop, skipped_steps(turns, skipping, self.sampling.steps)[0])
            options = references.options(torch.arange(len(turns)), turns, begin)
        return next(islice(trajectory(generator, condition, seeds, self.sampling, options), stop - begin, None))


def _own(tensors: Tensors, role: str) -> Tensors:
    return {name.removeprefix(f"{role}:"): tensor for name, tensor in tensors.items() if name.startswith(f"{role}:")}


METHOD = Method(erase, ("sfd", "skipping"), cost, trained)
