"""DUO (Park et al., 2024): with no prompt at all, prefer pictures without the concept to their twins with it."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import RunError
from ..inputs.prompts import fill
from ..models.denoiser import Denoiser
from ..models.sampling import Order, Route
from ..settings.baselines import Duo
from ..training.case import Case
from ..training.loop import Step, Tensors, Training
from ..training.update import Update
from .erasure import Erasure


def erase(case: Case) -> Erasure:
    model, settings, (unwanted, wanted) = case.studio.model, case.settings.duo, _pairs(case)
    update, count = Update.lora(model, lambda name: ".attn1." in name, settings.rank), settings.batch

    def loss(tensors: Tensors, step: Step) -> Iterator[Tensor]:
        rows, noise = step.choose(len(wanted), count), step.noise(model, count)[0]
        times = (settings.latest * step.noise(model, 2 * count)[1]).long().view(2, count)
        each = max(1, model.pass_size // 3)  # a pair takes three rows of a pass
        for part in (slice(start, start + each) for start in range(0, count, each)):
            clean, student = (
                torch.cat([unwanted[rows[part]], wanted[rows[part]]]),
                model.with_edit(update.merged(tensors)),
            )
            yield _loss(student, model, clean, noise[part], times[:, part].flatten(), settings) / count

    training = Training(
        model,
        update.start(),
        loss,
        steps=settings.steps,
        rate=settings.rate,
        workspace=case.studio.workspace,
        stage="Training the preference",
        clip=1.0,
    )
    return Erasure(update.merged(training.finish(), torch.float32), rank=settings.rank)


def _loss(student: Denoiser, teacher: Denoiser, clean: Tensor, noise: Tensor, times: Tensor, settings: Duo) -> Tensor:
    """Summed over pairs. `clean` has the unwanted pictures, then their twins."""
    count, twice = len(noise), torch.cat([noise, noise])
    # The last rows are pure noise, on which the model must stay as it was.
    noisy = torch.cat([teacher.add_noise(clean, twice, times), noise])
    every = noisy, F.pad(times, (0, count), value=teacher.timesteps - 1), teacher.blank.expand(len(noisy), -1, -1)
    with torch.no_grad():
        before = teacher.predict(*every)
    after, target = student.predict(*every), teacher.target(clean, twice, times)
    rises = ((after[:-count] - target).square() - (before[:-count] - target).square()).flatten(1).mean(dim=1)
    preference = -F.logsigmoid(settings.beta * (rises[:count] - rises[count:])).sum()
    return preference + settings.prior_weight * count * F.mse_loss(after[-count:], before[-count:])


def _pairs(case: Case) -> tuple[Tensor, Tensor]:
    """Each picture, and its redrawing with the replacement, guided away from the concept."""
    concept, settings = case.concept, case.settings.duo
    gallery = case.gallery("eraser", settings.pictures)
    order = Order.seeded(fill(gallery.templates, concept.replacement), case.studio.workspace.seed, "pairs")
    route = Route(gallery.latents, 1 - settings.strength, negative=concept.name)
    redrawn = case.studio.latents(order.by(route), "Redrawing without the concept")
    if not (rows := [row for row, shown in enumerate(case.shows(redrawn)) if not shown]):
        raise RunError("every redrawn picture still shows the concept; raise --duo.strength")
    return gallery.latents[rows], redrawn[rows]
