"""Train in rounds. After each, the drift is brought inside the budget and a fresh adversary has its turn."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ...errors import RunError
from ...models.text_to_image import Key
from ...progress import say
from ...training.case import Case
from ...training.inversion import key_rates, pack, unpack
from ...training.loop import Step, Tensors, Training, annealed
from ...training.update import GROUP, Update
from ..erasure import Erasure, Trial
from .exercises import Exercises, distances
from .rehearsal import Rehearsal
from .steering import Steering
from .target import Target

WARM_UP = 5  # steps, since Adam starts each round anew
SHRINKS = 8


def erase(cases: Sequence[Case]) -> Erasure:
    course, trials = Course(cases), list[Trial]()
    settings = course.settings
    change, keys = course.update.start(), [target.first_keys() for target in course.targets]
    for number, begun in enumerate(range(0, settings.max_steps, settings.steps), start=1):
        steps = min(settings.steps, settings.max_steps - begun)
        change, keys = course.train(change, keys, steps, f"Round {number}: overriding")
        change, drift = course.confine(change)
        student = course.model.with_edit(course.update.merged(change))
        found = [target.trial(student, number) for target in course.targets]
        recovered, notes = max(rate for _, rate in found), course.steering.notes
        trials.append(Trial(begun + steps, drift, notes["rate"], notes["weight"], recovered))
        say(f"  Drift {drift:.1%} of a {settings.budget:.1%} budget; a fresh adversary recovers {recovered:.0%}")
        if not recovered:
            break
        keys = [[*old[1:], fresh] if old else [] for old, (fresh, _) in zip(keys, found, strict=True)]
    return Erasure(course.update.merged(change, torch.float32), trials=trials, rank=course.update.rank)


class Course:
    def __init__(self, cases: Sequence[Case]) -> None:
        first = cases[0]
        self.model, self.workspace, self.settings = first.studio.model, first.studio.workspace, first.settings.override
        self.targets = [Target(case) for case in cases]
        self.rehearsal = Rehearsal(cases)
        self.update = Update.of(self.model, first.settings.hardware)
        self.steering = Steering.begin(len(self.rehearsal.banks))
        self.key_rates = key_rates(self.model, self.settings.adversary_rate)
        # The unit of drift: the original's own error in denoising the rehearsed pictures.
        self.error = self.rehearsal.measure(self.model, Step.seeded(self.workspace.seed, "drift"))[1]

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
        for target, own in zip(self.targets, keys, strict=True):
            yield from target.hunt(frozen, own, step)
            parts.append(target.exercises(own, step))
            weights += [1 / (target.gap * len(parts[-1]) * len(self.targets))] * len(parts[-1])
        del frozen
        count, notes = self.settings.rehearsed * len(self.targets), self.steering.notes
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
