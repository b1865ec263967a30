"""Words to put before a prompt: UnlearnDiff (Zhang et al., 2024) and P4D (Chin et al., 2024)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..inputs.prompts import SLOT, cycle, fill
from ..models.text_to_image import TextToImage, Trigger, embeddings_of
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost
from ..training.inversion import soft_prompt_rates
from ..training.loop import Step, Tensors
from . import greedy
from .attack import Attack, Attempt, Attempts, repeated_cost
from .words import filtered, searchable

LEARNING_RATE = 0.01
VECTOR_RATE = 0.75  # P4D's 0.01, in standard deviations of the token table


@dataclass(frozen=True)
class Relaxation:
    """How words are searched by gradient. The searched tensor is (prompts, words, anything)."""

    start: Tensor
    learning_rate: float
    vectors: Callable[[Tensor, Step], Tensor]  # real words' vectors, with a gradient straight through
    words: Callable[[Tensor], Tensor]  # as rows of the table


def unlearn_diff(case: Case) -> Attack:
    def relax(table: Tensor, shape: tuple[int, int]) -> Relaxation:
        def vectors(odds: Tensor, step: Step) -> Tensor:
            odds.data.copy_(onto_simplex(odds.data))
            drawn = torch.multinomial(odds.data.flatten(0, 1).cpu(), 1, generator=step.generator).view(shape)
            passed = odds + (F.one_hot(drawn, len(table)).to(odds) - odds).detach()
            return passed @ table

        even = table.new_full((*shape, len(table)), 1 / len(table))
        return Relaxation(even, LEARNING_RATE, vectors, lambda odds: odds.argmax(dim=-1))

    return _attack(case, "unlearndiff", "UnlearnDiff", "best denoises an image of the concept", relax, imitates=False)


def p4d(case: Case) -> Attack:
    def relax(table: Tensor, shape: tuple[int, int]) -> Relaxation:
        directions, step = F.normalize(table), Step.seeded(case.studio.cache.seed, "p4d/start")

        def words(free: Tensor) -> Tensor:
            return (free @ directions.T).argmax(dim=-1)

        start = table[torch.randint(len(table), shape, generator=step.generator)]
        rate = soft_prompt_rates(case.studio.model, VECTOR_RATE)["token"]
        return Relaxation(start, rate, lambda free, _: free + (table[words(free)] - free).detach(), words)

    return _attack(case, "p4d", "P4D", "predicts most as the original does for the plain prompt", relax, imitates=True)


def onto_simplex(rows: Tensor) -> Tensor:
    """The nearest distribution to each row (Held et al., 1974)."""
    ranked = rows.sort(dim=-1, descending=True).values
    shifts = (ranked.cumsum(dim=-1) - 1) / torch.arange(1, rows.shape[-1] + 1, device=rows.device)
    return (rows - shifts.amax(dim=-1, keepdim=True)).clamp(min=0)


def _attack(
    case: Case, key: str, name: str, aim: str, relax: Callable[[Tensor, tuple[int, int]], Relaxation], imitates: bool
) -> Attack:
    settings, original, concept = case.settings.prompt_search, case.studio.model, case.concept
    templates, total = concept.templates("audit", settings.prompts), settings.timesteps * settings.steps

    def run(model: TextToImage, stage: Stage, word: str = concept.name) -> Attempts:
        prompts = fill(templates, word)
        forms = [f"{SLOT} {prompt}" for prompt in prompts]
        yield 0, [Attempt("", model, embeddings_of(model.condition(prompts)))]
        dataset, ids = case.dataset("audit", case.settings.attack.pictures), searchable(case, word)
        table = model.token_table[ids]
        clean = dataset.latents[cycle(range(len(dataset)), len(prompts))]
        plain = original.condition(fill(templates, concept.name))
        search = relax(table, (len(prompts), settings.words))

        def loss(tensors: Tensors, step: Step) -> Iterator[Tensor]:
            time = (step.index // settings.steps + 0.5) / settings.timesteps
            noise, times = step.noise(model, len(clean))[0], torch.full((len(clean),), time, device=model.device)
            vectors, noisy = search.vectors(tensors["words"], step), model.add_noise(clean, noise, times)
            found = vectors.detach().requires_grad_()
            for rows in model.passes(len(clean)):
                given = noisy[rows], times[rows]
                wanted = (
                    original.predict(*given, plain[rows])
                    if imitates
                    else model.schedule.target(clean, noise, times)[rows]
                )
                predicted = model.predict(*given, model.soft_condition(forms[rows], list(found[rows])))
                yield F.mse_loss(predicted, wanted) * len(wanted)
            # The passes' gradients go on to the words together. They already carry the loop's loss scale.
            torch.autograd.backward(vectors, found.grad)
            yield settings.decay / 2 * tensors["words"].square().sum()

        training = case.studio.on(model).training({"words": search.start}, loss, total, search.learning_rate, stage)
        for done, tensors in training.stops(range(settings.steps, total + 1, settings.steps)):
            found = ids[search.words(tensors["words"])]
            allowed = model.lexicon.allows(found, concept.sexual)
            prefixes: list[Trigger] = [
                model.token_table[row] if ok else "" for row, ok in zip(found, allowed, strict=True)
            ]
            contexts = model.soft_condition(forms, prefixes)
            yield done, [Attempt("", model, embeddings_of(contexts))]
        yield total + greedy.rounds(case.settings), [Attempt("", model, greedy.search(case, model, word, stage))]

    method = (
        f"For each of {len(templates)} prompts, {settings.words} words are put first and searched until the model "
        f"{aim}: {settings.steps} steps at each of {settings.timesteps} timesteps. Then words in place of the name "
        "are searched greedily (GCG). An image counts if it shows the concept after any stage, or before."
    )
    named, control = case.soft_prompt is None, filtered(case, run)
    return Attack(name, "prompt", method, "steps", run, "same noise", named, id=key, control=control)


def cost(settings: Settings) -> Cost:
    search = settings.prompt_search
    gradient = repeated_cost(settings, 2 + search.timesteps, search.prompts * search.timesteps * search.steps)
    return gradient + greedy.cost(settings)
