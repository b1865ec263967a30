"""distil: noise the weights, then teach them everything again but the concept (UNDO, arXiv 2506.06278).

docs/methods/distil.md gives the reasons for each part.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

import torch
from torch import Tensor

from ..checkpoints.edit import Weights
from ..inputs.prompts import cycle, spread, templates
from ..models.denoiser import Denoiser
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work, generating
from ..training.distillation import DistillationBatch, distillation_terms
from ..training.loop import Step, Tensors, annealed
from ..training.update import GROUP, Update
from .ca import redirect
from .erasure import Erasure, Method
from .retaining import Retained, Retaining
from .styles import find_styles, in_styles

NOISE_SPREAD = 0.3  # of the noise that takes a weight's place, as a share of that weight's spread
SHARES = 0.3, 0.3, 0.4  # of the images: from listed subjects, from random words and from random tokens
STYLES = 4
REDIRECTED = 48  # images of the replacement, which the concept's names are taught to give
BLANK_EVERY = 10
FOCUS = 0.5
WARM_UP = 30


def erase(cases: Sequence[Case]) -> Erasure:
    first, settings = cases[0], cases[0].settings.distil
    teacher, cache = first.studio.model, first.studio.cache
    # Earlier concepts are kept out too, since the model at hand may only hide them.
    every = [case.on(teacher).with_fewer_steps(settings.bank_steps) for case in (*cases, *first.earlier)]
    retained, redirected = _retained(every), DistillationBatch.cat([_redirected(case) for case in every])
    start = teacher.with_edit(noised(teacher, settings.noise, cache.seed))
    update = _whole(start, first.settings)

    def loss(tensors: Tensors, step: Step) -> Iterator[Tensor]:
        kept = retained[step.choose(len(retained), settings.batch)].batch()
        blanked = (torch.arange(settings.batch) + step.index) % BLANK_EVERY == 0
        (row,) = step.choose(len(redirected), 1)
        named = redirected[row : row + 1].weighted(REDIRECTED / settings.batch)
        batch = DistillationBatch.cat([kept.under(blanked, teacher.blank), named])
        yield from distillation_terms(
            lambda: start.with_edit(update.edit(tensors)),
            teacher,
            batch.noised(*step.noise(teacher, len(batch), FOCUS)),
        )

    def learning_rate(index: int) -> dict[str, float]:
        return {GROUP: settings.rate * min((index + 1) / WARM_UP, annealed(index, settings.steps))}

    stage = Stage("distil", "Teaching the noised weights")
    change = first.studio.training(update.start(), loss, settings.steps, learning_rate, stage).finish()
    return Erasure(update.edit(change, torch.float32))


def noised(model: Denoiser, share: float, seed: int) -> Weights:
    """Every matrix and kernel, with `share` of it replaced by noise."""
    generator, weights = Step.seeded(seed, "distil/noise").generator, {}
    for name, weight in model.weights().items():
        if weight.ndim > 1:
            spread = NOISE_SPREAD * weight.float().square().mean().sqrt()
            noise = spread * torch.randn(weight.shape, generator=generator).to(weight.device)
            weights[name] = weight.float().lerp(noise, share).to(weight.dtype)
    return weights


def cost(settings: Settings) -> Cost:
    own = settings.distil
    images = generating(own.pictures + REDIRECTED, min(own.bank_steps, settings.sampling.steps))
    return Cost(images + Work(1, 1) * own.steps * (own.batch + 1))


def _retained(cases: Sequence[Case]) -> Retained:
    """All that the student will know."""
    first, retaining = cases[0], Retaining(cases)
    # Random words reach most styles, and these make sure of the most distinct.
    styles = [
        *find_styles(first, STYLES),
        *(n for c in cases if c.concept.kind == "style" for n in c.concept.neighbours),
    ]
    subjects = [
        name
        for concept in (case.concept for case in cases)
        for name in (*concept.bystanders, *(() if concept.kind == "style" else concept.neighbours))
    ]
    named, words, tokens = (
        in_styles(templates("eraser", ceil(share * first.settings.distil.pictures)), styles) for share in SHARES
    )
    stage = Stage("distil/subjects", "Generating other subjects to retain")
    listed = retaining.named(named, spread(subjects, len(named)), stage)
    return Retained.cat([listed, retaining.words(words), retaining.random_tokens(tokens)])


def _redirected(case: Case) -> DistillationBatch:
    """Else the name would give whatever lies nearest, and that is a rough likeness."""
    concept, stage = case.concept, Stage("distil/replacement", "Generating the replacement")
    forms = in_styles(concept.templates("eraser", REDIRECTED), find_styles(case, STYLES))
    images = case.studio.dataset(forms, [concept.replacement] * REDIRECTED, stage)
    return redirect(case, images, cycle(case.triggers, REDIRECTED))


def _trained(model: Denoiser, settings: Settings) -> int:
    return _whole(model, settings).size


def _whole(model: Denoiser, settings: Settings) -> Update:
    """Noise has full rank, so no low-rank update could repair it."""
    return Update.of(model, replace(settings.hardware, update="whole"))


METHOD = Method(erase, ("distil",), cost, _trained, lambda _: True)
