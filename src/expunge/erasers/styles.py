"""The styles in which a model generates a concept. They are searched for, since no list suits every model."""

import random
from collections.abc import Sequence
from itertools import batched

import torch
from torch import Tensor

from ..inputs.concept import Concept
from ..inputs.prompts import OBJECT_TEMPLATES, cycle
from ..inputs.sensitive import may_compose
from ..inputs.variations import FRAMES, is_audited
from ..inputs.vocabulary import common_terms
from ..models.denoiser import autocast
from ..progress import say, track
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Work, generating
from ..training.diversity import farthest
from ..training.loop import Step

WORDS = 400  # of the vocabulary, which are tried beside the names of styles
SHORTLIST, SAMPLES = 6, 4  # candidates for each style that is wanted, and images of each
# A sexual concept is joined with nothing that the user has not seen, and with no style that is made for children.
SOBER = ("charcoal", "engraving", "baroque painting", "line art", "polaroid", "daguerreotype", "airbrush", "low poly")


def find_styles(case: Case, count: int) -> list[str]:
    """Those that keep the concept and look least like its plain images, and like each other. None is the audit's."""
    if not count or case.concept.kind == "style":  # two styles in one prompt blend
        return []
    stage = Stage("override/styles", "Looking for the concept in other styles")
    found: list[str] = case.studio.cache.keep(stage, lambda: _search(case, count, stage))
    say(f"  Styles to train in: {', '.join(found) or 'none found'}")
    return found


def styled_templates(style: str, count: int) -> list[str]:
    frames = (*FRAMES["eraser"], "{}")
    return cycle([*(f"{frame} in the style of {style}" for frame in frames), f"one {{}}, {style} style"], count)


def in_styles(forms: Sequence[str], styles: Sequence[str], every: int = 3) -> list[str]:
    """The templates, with one in `every` exchanged for one in a style."""
    chance = random.Random(0)
    styled = [chance.choice(styled_templates(style, SAMPLES)) for style in cycle(styles, len(forms))] if styles else []
    # Rows are picked by chance, since a fixed stride would never meet some templates.
    return [styled.pop() if styled and chance.random() < 1 / every else form for form in forms]


def work(count: int, steps: int) -> Work:
    return Work(WORDS + 130) + generating(SHORTLIST * count * SAMPLES, steps) if count else Work()


def _search(case: Case, count: int, stage: Stage) -> list[str]:
    candidates, name = _candidates(case), case.concept.name
    # Plain templates have scenes of their own, and a word that only sets one of those is no new style.
    plain = list(OBJECT_TEMPLATES["eraser"])
    looks = _first_estimates(case, [*plain, *(styled_templates(each, 1)[0] for each in candidates)], stage)
    shortlist = [candidates[row] for row in farthest(looks[len(plain) :], looks[: len(plain)], SHORTLIST * count)]
    forms = [form for style in shortlist for form in styled_templates(style, SAMPLES)]
    latents = case.studio.dataset(forms, [name] * len(forms), stage.child("samples"), case.soft_prompt).latents
    # A word that names another subject changes the image most of all.
    shown = torch.tensor(case.shows(latents)).view(-1, SAMPLES).float().mean(dim=1)
    rows = (shown > 0.5).nonzero().flatten().tolist()
    samples = latents.flatten(1).view(len(shortlist), SAMPLES, -1)[rows].cpu()
    means = samples.mean(dim=1)
    # A word that the model does not know as a style gives another one each time.
    steadiness = 1 / (samples - means[:, None]).norm(dim=2).mean(dim=1)
    usual = case.generated("eraser", case.settings.override.pictures).latents.flatten(1)
    return [shortlist[rows[row]] for row in farthest(means, usual, count, steadiness)]


def _candidates(case: Case) -> list[str]:
    concept, words = case.concept, case.studio.model.lexicon.words
    named = [term.name for term in common_terms() if term.kind == "style" and term.harmless]
    drawn = random.Random(case.studio.cache.seed).sample(words, min(WORDS, len(words)))
    styles = dict.fromkeys(SOBER if concept.sexual else [*named, *drawn])
    return [each for each in styles if may_compose(each, concept.sexual) and not _barred(each, concept)]


def _barred(style: str, concept: Concept) -> bool:
    return is_audited(style) or style in (*concept.everyday, *map(str.casefold, concept.dropped))


@torch.no_grad()
@autocast()
def _first_estimates(case: Case, forms: list[str], stage: Stage) -> Tensor:
    """One pass from pure noise already shows a prompt's palette and layout."""
    model, estimates = case.studio.model, []
    noise, _ = Step.seeded(case.studio.cache.seed, stage.id).noise(model, 1)
    for part in track(list(batched(forms, case.studio.sampling.batch)), stage.label):
        condition = model.soft_condition(part, [case.triggers[0]] * len(part))
        estimates.append(model.estimate(noise.expand(len(part), -1, -1, -1), noise.new_ones(1), condition))
    return torch.cat(estimates).flatten(1)
