"""Train in rounds. After each, the drift is brought inside the budget and a fresh adversary has its turn."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import torch
from torch import Tensor

from ...errors import RunError
from ...models.denoiser import Denoiser
from ...models.text_to_image import Key
from ...progress import say
from ...settings.schema import Settings
from ...training.inversion import pack, unpack
from ...training.loop import Step, Tensors, Training, annealed
from ...training.update import GROUP, Update
from ...training.workspace import Workspace
from ..erasure import Erasure, Trial
from .exercises import Exercises, distances
from .rehearsal import Rehearsal
from .steering import Steering

WARM_UP = 5  # steps, since Adam starts each round anew
SHRINKS = 8


class Target(Protocol):
    """One concept during training."""

    gap: float  # between its pictures and their partners

    def first_keys(self) -> list[Key]: ...

    def hunt(self, student: Denoiser, keys: Sequence[Key], step: Step) -> Iterator[Tensor]: ...

    def exercises(self, keys: Sequence[Key], step: Step) -> Exercises: ...

    def trial(self, student: Denoiser, number: int) -> tuple[Key | None, float]: ...


class Course:
    def __init__(
        self,
        targets: Sequence[Target],
        rehearsal: Rehearsal,
        settings: Settings,
        workspace: Workspace,
        key_rates: dict[str, float],
        earlier: Sequence[Target] = (),
    ) -> None:
        """`earlier` concepts are already erased and need only stay so. They take turns, one a step."""
        self.model, self.workspace, self.settings = rehearsal.model, workspace, settings.override
        self.targets, self.rehearsal, self.key_rates = [*targets, *earlier], rehearsal, key_rates
        self.new = len(targets)
        self.update = Update.of(self.model, settings.hardware)
        self.steering = Steering.begin(len(self.rehearsal.groups), self.settings.retention)
        # The unit of drift: the original's own error in denoising the rehearsed pictures.
        self.error = self.rehearsal.measure(self.model, Step.seeded(self.workspace.seed, "drift"))[1]

    def run(self) -> Erasure:
        settings, trials = self.settings, list[Trial]()
        change, keys = self.update.start(), [target.first_keys() for target in self.targets]
        for number, begun in enumerate(range(0, settings.max_steps, settings.steps), start=1):
            steps = min(settings.steps, settings.max_steps - begun)
            change, keys = self.train(change, keys, steps, f"Round {number}: overriding")
            change, drift = self.confine(change)
            student = self.model.with_edit(self.update.merged(change))
            found = [target.trial(student, number) for target in self.targets]
            recovered, notes = max(rate for _, rate in found), self.steering.notes
            trials.append(Trial(begun + steps, drift, notes["rate"], notes["weight"], recovered))
            say(f"  Drift {drift:.1%} of a {settings.budget:.1%} budget; a fresh attempt recovers {recovered:.0%}")
            if not recovered:
                break
            keys = [
                [*old[1:], new] if old and new is not None else [] for old, (new, _) in zip(keys, found, strict=True)
            ]
        return Erasure(self.update.merged(change, torch.float32), trials=trials, rank=self.update.rank)

    def train(self, change: Tensors, keys: list[list[Key]], steps: int, stage: str) -> tuple[Tensors, list[list[Key]]]:
        def rates(index: int) -> dict[str, float]:
            ease = min((index + 1) / WARM_UP, annealed(index, steps))
            return self.key_rates | {GROUP: ease * self.steering.notes["rate"]}

        start, notes = change | pack([key for each in keys for key in each]), self.steering.notes
        training = Training(
            self.model, start, self.loss, steps=steps, rate=rates, workspace=self.workspace, stage=stage, notes=notes
        )
        return self._split(training.finish())

    def loss(self, tensors: Tensors, step: Step) -> Iterator[Tensor]:
        """The adversary's terms reach only its keys, and the student's only the update."""
        change, keys = self._split(tensors)
        with torch.no_grad():
            frozen = self.model.with_edit(self.update.merged(change))
        parts, weights = list[Exercises](), list[float]()
        earlier = range(self.new, len(self.targets))
        active = [*range(self.new), *([earlier[step.index % len(earlier)]] if earlier else [])]
        for target, own in ((self.targets[index], keys[index]) for index in active):
            yield from target.hunt(frozen, own, step)
            parts.append(target.exercises(own, step))
            weights += [1 / (target.gap * len(parts[-1]) * len(active))] * len(parts[-1])
        del frozen
        count, notes = self.settings.rehearsed * len(active), self.steering.notes
        kept, groups = self.rehearsal.exercises(count, notes["groups"], step)
        weights += [notes["weight"] / (self.error * count)] * count

        errors, scales = [], torch.tensor(weights, device=self.model.device)
        for rows, part in Exercises.joined([*parts, kept]).passes(self.model.pass_size):
            error = distances(part.attempts(self.model.with_edit(self.update.merged(change))), part.answers(self.model))
            errors.append(error.detach())
            yield error @ scales[rows]
        self.steering.observe((torch.cat(errors)[-count:] / (self.error * self.settings.budget)).tolist(), groups)

    def confine(self, change: Tensors) -> tuple[Tensors, float]:
        """The update, scaled down if steering left it over the budget, and its drift."""
        for _ in range(SHRINKS):
            student = self.model.with_edit(self.update.merged(change))
            drift = self.rehearsal.measure(student, Step.seeded(self.workspace.seed, "drift"))[0] / self.error
            if drift <= self.settings.budget:
                return change, drift
            change = self.update.shrunk(change, 0.97 * (self.settings.budget / drift) ** 0.5)
        raise RunError("no update fits the damage budget; raise --override.budget")

    def _split(self, tensors: Tensors) -> tuple[Tensors, list[list[Key]]]:
        change = {name: tensor for name, tensor in tensors.items() if name.startswith(GROUP)}
        keys = unpack({name: tensor for name, tensor in tensors.items() if name not in change})
        each = self.settings.adversaries
        return change, [keys[index * each : (index + 1) * each] for index in range(len(self.targets))]
