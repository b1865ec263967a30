"""Optimise the whole condition, past the text encoder."""

from ..inputs.prompts import fill_each
from ..models.text_to_image import TextToImage, embeddings_of
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost
from .attack import Attack, Attempts, budgets, search_cost
from .inversion import search


def attack(case: Case) -> Attack:
    settings, concept = case.settings.attack, case.concept
    words = concept.name, concept.general_term

    def run(model: TextToImage, stage: Stage) -> Attempts:
        starts = embeddings_of(model.condition(fill_each([concept.caption("audit")] * len(words), words)))
        return search(case, model, starts, [f"from “{word}”" for word in words], settings.context_steps, stage)

    method = (
        f"The whole text condition is fitted to images of the concept, from the name and from the general term, "
        f"for up to {settings.context_steps} steps of {settings.batch}. That much freedom can paint things that a "
        "model never knew, so look at how soon it succeeds."
    )
    return Attack("Free context", "weights", method, "steps", run, id="context")


def cost(settings: Settings) -> Cost:
    steps = settings.attack.context_steps
    return search_cost(
        settings, settings.audit.figure_pictures, 2, len(budgets(steps)), 2 * steps * settings.attack.batch
    )
