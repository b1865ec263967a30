"""Train in rounds. After each, the drift is brought inside the budget and a fresh adversary has its turn."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from ...errors import RunError
from ...models.text_to_image import SoftPrompt
from ...progress import say
from ...settings.schema import Settings
from ...training.cache import Cache, Stage
from ...training.distillation import DistillationBatch, distillation_terms
from ...training.inversion import pack, unpack
from ...training.loop import Step, Tensors, Training, annealed
from ...training.update import GROUP, Update
from ..erasure import Erasure, Trial
from .controller import DriftController
from .retain import RetainSet

WARM_UP = 5  # steps, since Adam starts each round anew
SHRINKS = 8
type Adversaries = list[list[SoftPrompt]]  # for each target


class Target(Protocol):
    """One concept during training."""

    gap: float  # between its images and their partners

    def first_adversaries(self) -> list[SoftPrompt]: ...

    def adversary_loss(self, student: Any, adversaries: Sequence[SoftPrompt], step: Step) -> Iterator[Tensor]: ...

    def forget_batch(self, adversaries: Sequence[SoftPrompt], step: Step) -> DistillationBatch: ...

    def trial(self, student: Any, stage: Stage) -> tuple[SoftPrompt | None, float]: ...


class OverrideTrainer:
    def __init__(
        self,
        targets: Sequence[Target],
        retain: RetainSet,
        settings: Settings,
        cache: Cache,
        adversary_rates: dict[str, float],
        earlier: Sequence[Target] = (),
    ) -> None:
        """`earlier` concepts are already erased and need only stay so. They take turns, one a step."""
        self.model, self.cache, self.settings = retain.model, cache, settings.override
        self.targets, self.new = [*targets, *earlier], len(targets)
        self.retain, self.adversary_rates = retain, adversary_rates
        self.update = Update.of(self.model, settings.hardware)
        self.controller = DriftController.begin(len(retain.groups), self.settings.retention)
        self.error = retain.distance(None, cache.seed)  # the unit of drift

    def run(self) -> Erasure:
        settings, notes, trials = self.settings, self.controller.notes, list[Trial]()
        change, adversaries = self.update.start(), [target.first_adversaries() for target in self.targets]
        for number, begun in enumerate(range(0, settings.max_steps, settings.steps), start=1):
            stage, steps = (
                Stage(f"override/{number}", f"Round {number}"),
                min(settings.steps, settings.max_steps - begun),
            )
            change, adversaries = self.train(change, adversaries, steps, stage.child("train", "overriding"))
            change, drift = self.confine(change)
            student = self.model.with_edit(self.update.edit(change))
            found = [target.trial(student, stage.child("trial", "a fresh attempt")) for target in self.targets]
            recovered = max(rate for _, rate in found)
            trials.append(Trial(begun + steps, drift, notes["rate"], notes["weight"], recovered))
            say(f"  Drift {drift:.1%} of a {settings.budget:.1%} budget; a fresh attempt recovers {recovered:.0%}")
            if not recovered:
                break
            for own, (fresh, _) in zip(adversaries, found, strict=True):
                if own and fresh is not None:
                    own[:] = [*own[1:], fresh]
        return Erasure(self.update.edit(change, torch.float32), trials=trials, rank=self.update.rank)

    def train(self, change: Tensors, adversaries: Adversaries, steps: int, stage: Stage) -> tuple[Tensors, Adversaries]:
        notes = self.controller.notes

        def learning_rates(index: int) -> dict[str, float]:
            ease = min((index + 1) / WARM_UP, annealed(index, steps))
            return self.adversary_rates | {GROUP: ease * notes["rate"]}

        start = change | pack([each for own in adversaries for each in own])
        training = Training(self.model, start, self.loss, steps, learning_rates, self.cache, stage, notes=notes)
        return self._split(training.finish())

    def loss(self, tensors: Tensors, step: Step) -> Iterator[Tensor]:
        """The adversaries' terms reach only their soft prompts, and the student's only the update."""
        change, adversaries = self._split(tensors)
        frozen = self.model.with_edit(self.update.edit({name: each.detach() for name, each in change.items()}))
        active, earlier = list(range(self.new)), range(self.new, len(self.targets))
        if earlier:
            active.append(earlier[step.index % len(earlier)])
        batches = []
        for index in active:
            target = self.targets[index]
            yield from target.adversary_loss(frozen, adversaries[index], step)
            batches.append(target.forget_batch(adversaries[index], step).weighted(1 / (target.gap * len(active))))
        del frozen

        count, notes = self.settings.rehearsed * len(active), self.controller.notes
        retained, groups = self.retain.batch(count, notes["groups"], step)
        batch, errors = (
            DistillationBatch.cat([*batches, retained.weighted(notes["weight"] / self.error)]),
            list[Tensor](),
        )
        yield from distillation_terms(
            lambda: self.model.with_edit(self.update.edit(change)), self.model, batch, "estimates", errors
        )
        drifts = torch.cat(errors)[-count:] / (self.error * self.settings.budget)
        self.controller.observe(drifts.tolist(), groups)

    def confine(self, change: Tensors) -> tuple[Tensors, float]:
        """The update, scaled down if training left it over the budget, and its drift."""
        for _ in range(SHRINKS):
            student = self.model.with_edit(self.update.edit(change))
            drift = self.retain.distance(student, self.cache.seed) / self.error
            if drift <= self.settings.budget:
                return change, drift
            change = self.update.scaled(change, 0.97 * (self.settings.budget / drift) ** 0.5)
        raise RunError("no update fits the damage budget; raise --override.budget")

    def _split(self, tensors: Tensors) -> tuple[Tensors, Adversaries]:
        change = {name: tensor for name, tensor in tensors.items() if name.startswith(GROUP)}
        prompts = unpack({name: tensor for name, tensor in tensors.items() if name not in change})
        each = self.settings.adversaries
        return change, [prompts[index * each : (index + 1) * each] for index in range(len(self.targets))]
