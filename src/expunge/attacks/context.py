"""Optimise the whole condition, past the text encoder."""

from collections.abc import Iterator

from ..inputs.prompts import fill_each
from ..models.text_to_image import Context, TextToImage
from ..training.case import Case
from .attack import Attack, Effort
from .inversion import search


def attack(case: Case) -> Attack:
    settings, concept = case.settings.attack, case.concept
    words = concept.name, concept.general_term

    def run(model: TextToImage, stage: str) -> Iterator[Effort]:
        starts = list(map(Context, model.condition(fill_each([concept.caption("audit")] * len(words), words))))
        return search(case, model, starts, [f"from “{word}”" for word in words], settings.context_steps, stage)

    method = (
        f"The whole text condition is fitted to pictures of the concept, from the name and from the general term, "
        f"for up to {settings.context_steps} steps of {settings.batch}. That much freedom can paint things that a "
        "model never knew, so look at how soon it succeeds."
    )
    return Attack("Free context", "weights", method, "steps", run)
