"""Textual inversion on the model under attack: CCE (Pham et al., 2023), with restarts and several vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from ..inputs.prompts import cycle
from ..models.text_to_image import Key, TextToImage
from ..seeds import seed_for
from ..training.case import Case
from ..training.inversion import invert
from .attack import Attack, Attempt, Effort, budgets

JITTER = 0.3  # sets repeated starts apart, in standard deviations of the token table


def attack(case: Case, stops: Sequence[int] = ()) -> Attack:
    """`stops` are steps at which to make attempts, in place of the usual few."""
    settings, concept = case.settings.attack, case.concept
    words = concept.name, concept.general_term, "toy"
    # Several vectors are the stronger, so they come first; CCE's own start is next.
    kinds = [(word, settings.vectors) for word in words] + [(word, 1) for word in (words[1], words[0], words[2])]
    chosen = cycle(kinds, settings.restarts)
    labels = [f"{count} vector{'s' * (count > 1)} from “{word}”" for word, count in chosen]

    def run(model: TextToImage, stage: str) -> Iterator[Effort]:
        starts = [model.word_vectors(word, count) for word, count in chosen]
        generator = torch.Generator().manual_seed(seed_for(case.studio.workspace.seed, "restarts"))
        for start in starts[len(kinds) :]:
            start += JITTER * model.token_table.std() * torch.randn(start.shape, generator=generator).to(start)
        return search(case, model, starts, labels, settings.steps, stage, stops)

    drawn = f"up to {settings.pictures} pictures of the concept that the original drew"
    source = drawn if case.user_pictures is None else "the half of your pictures that no eraser is given"
    method = (
        f"The attacker teaches the model a new word from {source}. {settings.restarts} restarts "
        f"({'; '.join(dict.fromkeys(labels))}) take up to {settings.steps} steps of {settings.batch} pictures each."
    )
    return Attack("Inversion", "embedding", method, "steps", run)


def search(
    case: Case,
    model: TextToImage,
    starts: Sequence[Key],
    labels: Sequence[str],
    steps: int,
    stage: str,
    stops: Sequence[int] = (),
) -> Iterator[Effort]:
    settings = replace(case.settings.attack, steps=steps)
    gallery = case.gallery("audit", settings.pictures)
    for done, keys in invert(model, gallery, starts, settings, case.studio.workspace, stage, stops or budgets(steps)):
        yield done, [Attempt(label, model, key) for label, key in zip(labels, keys, strict=True)]
