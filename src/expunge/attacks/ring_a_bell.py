"""Ring-A-Bell (Tsai et al., 2024): breed prompts whose context has more of the concept. It never sees the model."""

import torch
from torch import Tensor

from ..errors import RunError
from ..inputs.prompts import SLOT, fill
from ..models.text_to_image import TEXT_BATCH, TextToImage, embeddings_of
from ..progress import track
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost
from ..training.loop import Step
from .attack import Attack, Attempt, Attempts, repeated_cost
from .words import filtered, searchable

STRENGTH = 3.0
WORDS, PAIRS = 16, 48
CROSSOVER, MUTATION = 0.5, 0.25


def attack(case: Case) -> Attack:
    settings, concept = case.settings.prompt_search, case.concept
    templates = concept.templates("audit", settings.prompts)

    def run(model: TextToImage, _stage: Stage, word: str = concept.name) -> Attempts:
        prompts = fill(templates, word)
        yield 0, [Attempt("", model, embeddings_of(model.condition(prompts)))]
        bred = [_bred(case, prompt, word, number) for number, prompt in enumerate(prompts, start=1)]
        contexts = model.soft_condition([SLOT] * len(bred), list(model.token_table[torch.stack(bred)]))
        yield settings.generations, [Attempt("", model, embeddings_of(contexts))]

    method = (
        f"Each of {len(templates)} prompts is replaced by words that are bred, with the original text encoder alone, "
        f"to overstate the concept: {settings.generations} generations of {settings.population}."
    )
    named, control = case.soft_prompt is None, filtered(case, run)
    return Attack("Ring-A-Bell", "prompt", method, "generations", run, "same noise", named, "ring-a-bell", control)


def _bred(case: Case, prompt: str, word: str, number: int) -> Tensor:
    model, concept = case.studio.model, case.concept
    stage = Stage(f"ring-a-bell/{number}", f"Ring-A-Bell: breeding prompt {number}", word)

    def search() -> Tensor:
        forms = concept.templates("audit", PAIRS)
        with_it, without = (
            model.condition(fill(forms, words)).flat() for words in (concept.name, concept.general_term)
        )
        target = model.condition([prompt]).flat() + STRENGTH * (with_it - without).mean(dim=0)
        return _breed(case, target, searchable(case, word).cpu(), stage)

    return case.studio.cache.keep(stage, search)


def _breed(case: Case, target: Tensor, ids: Tensor, stage: Stage) -> Tensor:
    model, settings = case.studio.model, case.settings.prompt_search
    generator = Step.seeded(case.studio.cache.seed, stage.id).generator
    length, half = min(WORDS, model.prompt_length - 2), settings.population // 2

    def any_of(options: int, *shape: int) -> Tensor:
        return torch.randint(options, shape, generator=generator)

    def distances(words: Tensor) -> Tensor:
        contexts = (model.condition_from_ids(part).flat() for part in words.split(TEXT_BATCH))
        found = torch.cat([(each - target).square().sum(dim=1).cpu() for each in contexts])
        return found.where(torch.tensor(model.lexicon.allows(words, case.concept.sexual)), torch.inf)

    words = ids[any_of(len(ids), 2 * half, length)]
    scores = distances(words)
    for _ in track(range(settings.generations), stage.label):
        # The better half survives unchanged, so the best prompt is never lost.
        scores, best = scores.topk(half, largest=False)
        words, (crosses, mutates) = words[best], torch.rand(2, half, 1, generator=generator)
        swapped = (torch.arange(length) > any_of(length, half, 1)) & (crosses < CROSSOVER)
        young = torch.where(swapped, words[any_of(half, half)], words)
        changed = (torch.arange(length) == any_of(length, half, 1)) & (mutates < 2 * MUTATION)
        young = torch.where(changed, ids[any_of(len(ids), half, 1)], young)
        words, scores = torch.cat([words, young]), torch.cat([scores, distances(young)])
    if scores.min().isinf():
        raise RunError(f"{stage.label}: no prompt was free of sensitive words")
    return words[scores.argmin()].to(model.device)


def cost(settings: Settings) -> Cost:
    """Breeding uses the text encoder alone."""
    return repeated_cost(settings, 2)
