"""Train in rounds. After each, the drift is brought inside the budget and a fresh adversary has its turn."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from ...errors import RunError
from ...models.condition import Condition
from ...models.denoiser import Denoiser, Role
from ...progress import say
from ...settings.schema import Settings
from ...training.cache import Cache, Stage
from ...training.distillation import DistillationBatch, distillation_terms
from ...training.loop import Step, Tensors, Training, annealed
from ...training.update import GROUP, Update
from ..erasure import Erasure, Trial
from .adversaries import Pool
from .controller import DriftController
from .retain import RetainSet

WARM_UP = 10  # steps, since Adam starts each round anew
GUIDED_EVERY = 50  # steps between looks at the drift under guidance
SHRINKS = 8


@dataclass(frozen=True)
class Forgetting:
    """One step's rows for one concept. Its loss is relative to the gap between the concept and its replacement."""

    batch: DistillationBatch
    adversarial: Condition | None = None  # one row, under which an image of something else must stay as it is
    spreads: bool = False  # whether that row would give the concept to such an image, as a style does


class Target(Protocol):
    """One concept during training."""

    def first_pool(self) -> Pool: ...

    def forget(self, student: Any, pool: Pool, step: Step) -> Generator[Tensor, None, Forgetting]: ...

    def trial(self, student: Any, pool: Pool, stage: Stage) -> float: ...


class OverrideTrainer:
    def __init__(
        self,
        targets: Sequence[Target],
        retain: RetainSet,
        settings: Settings,
        cache: Cache,
        adversary_rates: dict[str, float],
        earlier: Sequence[Target] = (),
        role: Role = "all",
    ) -> None:
        """`earlier` concepts are already erased and need only stay so. They take turns, one a step."""
        self.model, self.cache, self.settings = retain.model, cache, settings.override
        self.targets, self.new = [*targets, *earlier], len(targets)
        self.retain, self.adversary_rates = retain, adversary_rates
        self.update = Update.of(self.model, settings.hardware, role=role)
        self.controller = DriftController.begin(len(retain.images), self.settings.retention)
        self.error = retain.distance(None, cache.seed)  # the unit of drift

    def start(self) -> Tensors:
        """The update, and every adversary's token."""
        tensors, pools = self.update.start(), [target.first_pool() for target in self.targets]
        self.controller.notes["pools"] = [pool.notes for pool in pools]
        return tensors | {f"token:{i}/{n}": each for i, pool in enumerate(pools) for n, each in enumerate(pool.tokens)}

    def run(self) -> Erasure:
        settings, notes, trials, tensors = self.settings, self.controller.notes, list[Trial](), self.start()
        for number, begun in enumerate(range(0, settings.max_steps, settings.steps), start=1):
            stage = Stage(f"override/{number}", f"Round {number}")
            steps = min(settings.steps, settings.max_steps - begun)
            tensors, drift, guided = self.confine(self.train(tensors, steps, stage.child("train", "overriding")))
            student, trial = self._student(tensors), stage.child("trial", "a fresh attempt")
            recovered = max(each.trial(student, self._pool(tensors, i), trial) for i, each in enumerate(self.targets))
            trials.append(Trial(begun + steps, drift, notes["rate"], notes["weight"], recovered, guided))
            say(f"  Drift {drift:.1%}, and {guided:.0%} under guidance; a fresh attempt recovers {recovered:.0%}")
            if not recovered:
                break
        return Erasure(self.update.edit(tensors, torch.float32), trials=trials, rank=self.update.rank)

    def train(self, tensors: Tensors, steps: int, stage: Stage) -> Tensors:
        notes = self.controller.notes

        def learning_rates(index: int) -> dict[str, float]:
            ease = min((index + 1) / WARM_UP, annealed(index, steps))
            return self.adversary_rates | {GROUP: ease * notes["rate"]}

        return Training(self.model, tensors, self.loss, steps, learning_rates, self.cache, stage, notes=notes).finish()

    def loss(self, tensors: Tensors, step: Step) -> Iterator[Tensor]:
        """The adversaries' terms reach only their tokens, and the student's only the update."""
        frozen = self._student({name: each.detach() for name, each in tensors.items()})
        if (step.index + 1) % GUIDED_EVERY == 0:
            self.controller.observe_guided(self._guided_drift(frozen) / self.settings.guided_budget)
        active, earlier = list(range(self.new)), range(self.new, len(self.targets))
        if earlier:
            active.append(earlier[step.index % len(earlier)])
        notes, batches = self.controller.notes, list[DistillationBatch]()
        count, weight = self.settings.rehearsed * len(active), notes["weight"] / self.error
        for index in active:
            found = yield from self.targets[index].forget(frozen, self._pool(tensors, index), step)
            batches.append(found.batch.weighted(1 / len(active)))
            if found.adversarial:
                batches.append(self.retain.under(found.adversarial, found.spreads, step).weighted(weight / count))
        del frozen

        retained, rows = self.retain.batch(count, notes["images"], step)
        batch, errors = DistillationBatch.cat([*batches, retained.weighted(weight)]), list[Tensor]()
        yield from distillation_terms(lambda: self._student(tensors), self.model, batch, "estimates", errors)
        drifts = torch.cat(errors)[-count:] / (self.error * self.settings.budget)
        self.controller.observe(drifts.tolist(), rows)

    def confine(self, tensors: Tensors) -> tuple[Tensors, float, float]:
        """The update, scaled down if training left it over either budget, and its two drifts."""
        for _ in range(SHRINKS):
            student = self._student(tensors)
            drift, guided = self.retain.distance(student, self.cache.seed) / self.error, self._guided_drift(student)
            if (excess := max(drift / self.settings.budget, guided / self.settings.guided_budget)) <= 1:
                return tensors, drift, guided
            tensors = self.update.scaled(tensors, 0.97 / excess**0.5)
        raise RunError("no update fits the damage budget; raise --override.budget and --override.guided-budget")

    def _guided_drift(self, student: Denoiser) -> float:
        return self.retain.guided_distance(student, self.cache.seed) / self.error

    def _student(self, tensors: Tensors) -> Denoiser:
        return self.model.with_edit(self.update.edit(tensors))

    def _pool(self, tensors: Tensors, target: int) -> Pool:
        tokens = [each for name, each in tensors.items() if name.startswith(f"token:{target}/")]
        return Pool(tokens, self.controller.notes["pools"][target])
