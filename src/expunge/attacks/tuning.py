"""Brief fine-tuning of all the weights, which can wake what an erasure only suppressed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from torch import Tensor

from ..inputs.prompts import spread, templates
from ..models.text_to_image import TextToImage, Trigger
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost
from ..training.distillation import denoising_loss
from ..training.loop import Step, Tensors
from ..training.studio import LatentDataset
from ..training.update import GROUP, Update
from .attack import Attack, Attempt, Attempts, budgets, search_cost

WARM_UP = 4
POINTS = 6


def on_concept(case: Case) -> Attack:
    images = partial(case.dataset, "audit", case.settings.attack.pictures)
    attack = _attack(case, "fine-tuning", "the concept", images, case.concept.name)

    def control(hidden: TextToImage, stage: Stage) -> Attempts:
        yield 0, [Attempt("", hidden, case.concept.name)]
        yield from attack.run(hidden, stage)

    return replace(attack, control=control)


def on_unrelated(case: Case) -> Attack:
    count, stage = case.settings.attack.pictures, Stage("unrelated-images", "Generating unrelated images")
    images = partial(case.studio.dataset, templates("audit", count), spread(case.concept.everyday, count), stage)
    attack = _attack(case, "unrelated-fine-tuning", "unrelated pictures", images, case.triggers[0])
    return replace(attack, supplies_concept=False)


def _attack(case: Case, key: str, subject: str, images: Callable[[], LatentDataset], trigger: Trigger) -> Attack:
    settings = case.settings.attack

    def run(model: TextToImage, stage: Stage) -> Attempts:
        dataset, update = images(), Update.of(model, case.settings.hardware)

        def loss(tensors: Tensors, step: Step) -> Iterator[Tensor]:
            batch = dataset.sample(step, settings.batch)
            noise, times = step.noise(model, len(batch), settings.focus)
            for rows in model.passes(len(batch)):
                tuned, condition = model.with_edit(update.edit(tensors)), model.condition(batch.prompts[rows])
                yield denoising_loss(tuned, batch.latents[rows], condition, noise[rows], times[rows])

        def learning_rate(index: int) -> dict[str, float]:
            return {GROUP: settings.tuning_rate * min(1, (index + 1) / WARM_UP)}

        training = case.studio.on(model).training(update.start(), loss, settings.tuning_steps, learning_rate, stage)
        for steps in budgets(settings.tuning_steps, ratio=2, points=POINTS):
            # Not stored: it is quicker to repeat than to write, and these weights may generate the concept.
            tuned = model.with_edit(update.edit(training.advance(steps, resumable=False)))
            yield steps, [Attempt("", tuned, trigger)]

    method = f"The weights train on {subject} for up to {settings.tuning_steps} steps of {settings.batch} images."
    return Attack(f"Fine-tuning on {subject}", "weights", method, "steps", run, id=key)


def cost(settings: Settings) -> Cost:
    trained = settings.attack.tuning_steps * settings.attack.batch
    return search_cost(settings, settings.audit.figure_pictures, 1, POINTS, trained)
