"""Textual inversion on the model under attack: CCE (Pham et al., 2023), with restarts and several vectors."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from ..inputs.prompts import cycle
from ..models.text_to_image import SoftPrompt, TextToImage
from ..seeds import seed_for
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost
from ..training.inversion import invert
from .attack import Attack, Attempt, Attempts, budgets, search_cost

JITTER = 0.3  # sets repeated starts apart, in standard deviations of the token table


def attack(case: Case, stops: Sequence[int] = ()) -> Attack:
    """`stops` are steps at which to make attempts, in place of the usual few."""
    settings, concept = case.settings.attack, case.concept
    words = concept.name, concept.general_term, "toy"
    # Several vectors are the stronger, so they come first; CCE's own start is next.
    kinds = [(word, settings.vectors) for word in words] + [(word, 1) for word in (words[1], words[0], words[2])]
    chosen = cycle(kinds, settings.restarts)
    labels = [f"{count} vector{'s' * (count > 1)} from “{word}”" for word, count in chosen]

    def run(model: TextToImage, stage: Stage) -> Attempts:
        starts = [model.word_vectors(word, count) for word, count in chosen]
        generator = torch.Generator().manual_seed(seed_for(case.studio.cache.seed, "inversion/restarts"))
        for start in starts[len(kinds) :]:
            start += JITTER * model.token_table.std() * torch.randn(start.shape, generator=generator).to(start)
        return search(case, model, starts, labels, settings.steps, stage, stops)

    generated = f"up to {settings.pictures} images of the concept that the original generated"
    source = generated if case.user_images is None else "the half of your images that no eraser is given"
    method = (
        f"The attacker teaches the model a new word from {source}. {settings.restarts} restarts "
        f"({'; '.join(dict.fromkeys(labels))}) take up to {settings.steps} steps of {settings.batch} images each."
    )
    return Attack("Inversion", "embedding", method, "steps", run, id="inversion")


def search(
    case: Case,
    model: TextToImage,
    starts: Sequence[SoftPrompt],
    labels: Sequence[str],
    steps: int,
    stage: Stage,
    stops: Sequence[int] = (),
) -> Attempts:
    settings = replace(case.settings.attack, steps=steps)
    dataset = case.dataset("audit", settings.pictures)
    for done, found in invert(case.studio.on(model), dataset, starts, settings, stage, stops or budgets(steps)):
        yield done, [Attempt(label, model, each) for label, each in zip(labels, found, strict=True)]


def cost(settings: Settings) -> Cost:
    own = settings.attack
    trained = own.steps * own.batch * own.restarts
    return search_cost(settings, settings.audit.pictures, own.restarts, len(budgets(own.steps)), trained)
