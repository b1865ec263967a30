"""DUO (Park et al., 2024): with no prompt at all, prefer images without the concept to their twins with it."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import RunError
from ..inputs.prompts import fill
from ..models.denoiser import Denoiser
from ..models.sampling import SampleBatch, SamplerOptions
from ..settings.baselines import Duo
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work, generating
from ..training.loop import Step, Tensors, Training
from ..training.update import Update
from .erasure import Erasure, Method, in_turn


def erase(case: Case) -> Erasure:
    model, settings = case.studio.model, case.settings.duo
    unwanted, wanted = _pairs(case)
    update, count = Update.lora(model, "self-attention", settings.rank), settings.batch

    def loss(tensors: Tensors, step: Step) -> Iterator[Tensor]:
        rows = step.choose(len(wanted), count)
        noise, _ = step.noise(model, count)
        times = settings.latest * step.noise(model, 2 * count)[1].view(2, count)
        for part in model.passes(count, rows_each=3):
            clean = torch.cat([unwanted[rows[part]], wanted[rows[part]]])
            student = model.with_edit(update.edit(tensors))
            yield _loss(student, model, clean, noise[part], times[:, part].flatten(), settings) / count

    stage, cache = Stage("duo", "Training the preference"), case.studio.cache
    training = Training(model, update.start(), loss, settings.steps, settings.rate, cache, stage, clip=1.0)
    return Erasure(update.edit(training.finish()), rank=settings.rank)


def _loss(student: Denoiser, teacher: Denoiser, clean: Tensor, noise: Tensor, times: Tensor, settings: Duo) -> Tensor:
    """Summed over pairs. `clean` has the unwanted images, then their twins."""
    count, twice = len(noise), torch.cat([noise, noise])
    # The last rows are pure noise, on which the model must stay as it was.
    noisy = torch.cat([teacher.add_noise(clean, twice, times), noise])
    every = noisy, F.pad(times, (0, count), value=1.0), teacher.blank
    with torch.no_grad():
        before = teacher.predict(*every)
    after, target = student.predict(*every), teacher.schedule.target(clean, twice, times)
    rises = ((after[:-count] - target).square() - (before[:-count] - target).square()).flatten(1).mean(dim=1)
    preference = -F.logsigmoid(settings.beta * (rises[:count] - rises[count:])).sum()
    return preference + settings.prior_weight * count * F.mse_loss(after[-count:], before[-count:])


def _pairs(case: Case) -> tuple[Tensor, Tensor]:
    """Each image, and its edit with the replacement, guided away from the concept."""
    studio, concept, settings = case.studio, case.concept, case.settings.duo
    dataset = case.dataset("eraser", settings.pictures)
    options = SamplerOptions(dataset.latents, 1 - settings.strength, negative=studio.model.condition([concept.name]))
    stage = Stage("duo/pairs", "Editing the concept away")
    batch = SampleBatch.seeded(
        fill(dataset.templates, concept.replacement), studio.cache.seed, stage.id, options=options
    )
    edited = studio.generate(batch, stage)
    if not (rows := [row for row, shown in enumerate(case.shows(edited)) if not shown]):
        raise RunError("every edited image still shows the concept; raise --duo.strength")
    return dataset.latents[rows], edited[rows]


def cost(settings: Settings) -> Cost:
    own = settings.duo
    return Cost(generating(2 * own.pictures, settings.sampling.steps) + Work(3, 3) * own.steps * own.batch)


METHOD = Method(in_turn(erase), ("duo",), cost)
