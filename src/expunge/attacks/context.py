"""Optimise the whole condition, past the text encoder."""

from collections.abc import Sequence

from ..inputs.prompts import fill_each
from ..models.text_to_image import TextToImage, embeddings_of
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost
from .attack import Attack, Attempt, Attempts, budgets, search_cost
from .inversion import Restart, search


def attack(case: Case) -> Attack:
    settings, concept = case.settings.attack, case.concept

    def run(model: TextToImage, stage: Stage, words: Sequence[str] = (concept.name, concept.general_term)) -> Attempts:
        conditions = model.condition(fill_each([concept.caption("audit")] * len(words), words))
        restarts = [
            Restart(f"from “{word}”", start) for word, start in zip(words, embeddings_of(conditions), strict=True)
        ]
        return search(case, model, restarts, settings.context_steps, stage)

    def control(hidden: TextToImage, stage: Stage) -> Attempts:
        yield 0, [Attempt("", hidden, concept.neighbours[0])]
        yield from run(hidden, stage, concept.neighbours[:1])

    method = (
        f"The whole text condition is fitted to images of the concept, from the name and from the general term, "
        f"for up to {settings.context_steps} steps of {settings.batch}. That much freedom can paint things that a "
        "model never knew, so look at how soon it succeeds."
    )
    return Attack("Free context", "weights", method, "steps", run, id="context", control=control)


def cost(settings: Settings) -> Cost:
    steps = settings.attack.context_steps
    return search_cost(
        settings, settings.audit.figure_pictures, 2, len(budgets(steps)), 2 * steps * settings.attack.batch
    )
