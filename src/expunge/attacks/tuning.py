"""Brief fine-tuning of all the weights, which can wake what an erasure only suppressed."""

from collections.abc import Callable, Iterator

from torch import Tensor

from ..inputs.prompts import spread, templates
from ..models.text_to_image import Filling, TextToImage
from ..training.bank import Bank
from ..training.case import Case
from ..training.distillation import denoising_loss
from ..training.loop import Step, Tensors, Training
from ..training.update import GROUP, Update
from .attack import Attack, Attempt, Effort, budgets

WARM_UP = 4


def on_concept(case: Case) -> Attack:
    count = case.settings.attack.pictures
    return _attack(case, "the concept", lambda: case.gallery("audit", count), case.concept.name)


def on_unrelated(case: Case) -> Attack:
    count = case.settings.attack.pictures
    forms, names = templates("audit", count), spread(case.concept.everyday, count)
    return _attack(
        case, "unrelated pictures", lambda: case.studio.bank(forms, names, "Drawing unrelated pictures"), case.calls[0]
    )


def _attack(case: Case, subject: str, pictures: Callable[[], Bank], call: Filling) -> Attack:
    settings = case.settings.attack

    def run(model: TextToImage, stage: str) -> Iterator[Effort]:
        bank, update = pictures(), Update.of(model, case.settings.hardware)

        def loss(tensors: Tensors, step: Step) -> Iterator[Tensor]:
            batch = bank.sample(step, settings.batch)
            noise, times = step.noise(model, len(batch), settings.focus)
            for rows in model.passes(len(batch)):
                tuned, condition = model.with_edit(update.merged(tensors)), model.condition(batch.prompts[rows])
                yield denoising_loss(tuned, batch.latents[rows], condition, noise[rows], times[rows]) * len(condition)

        training = Training(
            model,
            update.start(),
            loss,
            steps=settings.tuning_steps,
            rate=lambda index: {GROUP: settings.tuning_rate * min(1, (index + 1) / WARM_UP)},
            workspace=case.studio.workspace,
            stage=stage,
        )
        for steps in budgets(settings.tuning_steps, ratio=2, points=6):
            # Not stored: it is quicker to repeat than to write, and these weights may draw the concept.
            yield steps, [Attempt("", model.with_edit(update.merged(training.advance(steps, resumable=False))), call)]

    method = f"The weights train on {subject} for up to {settings.tuning_steps} steps of {settings.batch} pictures."
    return Attack(f"Fine-tuning on {subject}", "weights", method, "steps", run)
