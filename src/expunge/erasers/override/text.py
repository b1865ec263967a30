"""override for text models. It retains neighbours, unrelated subjects, and whatever the vocabulary's words give."""

import random
from collections.abc import Sequence
from itertools import batched, count, islice

from ...inputs.concept import USUAL_NEIGHBOURS
from ...inputs.prompts import templates
from ...inputs.sensitive import may_compose
from ...settings.schema import Settings
from ...training.cache import Stage
from ...training.case import Case
from ...training.cost import Cost, Work, generating
from ...training.inversion import soft_prompt_rates
from ...training.studio import LatentDataset
from ..erasure import Erasure
from . import retain, target
from .retain import Group, RetainSet
from .target import TextTarget
from .trainer import OverrideTrainer

NEIGHBOUR_IMAGES = 6  # of each
STYLE_IMAGES = 72  # of a style's neighbours together, since a style is lost on the subjects that it is not seen on
SUBJECT_IMAGES = 40
WORD_IMAGES = 80
NEIGHBOUR_SHARE, SUBJECT_SHARE, WORD_SHARE = 0.45, 0.15, 0.4


def erase(cases: Sequence[Case]) -> Erasure:
    return trainer(cases).run()


def trainer(cases: Sequence[Case]) -> OverrideTrainer:
    model, cache, settings = cases[0].studio.model, cases[0].studio.cache, cases[0].settings
    new = [case.with_fewer_steps(settings.override.bank_steps) for case in cases]
    earlier = [case.with_fewer_steps(settings.override.bank_steps) for case in cases[0].earlier]
    targets = [TextTarget(case, model) for case in (*new, *earlier)]
    rates = soft_prompt_rates(model, settings.override.adversary_rate)
    retain_set = _retain_set([*new, *earlier])
    return OverrideTrainer(targets[: len(new)], retain_set, settings, cache, rates, targets[len(new) :])


def cost(settings: Settings) -> Cost:
    own, steps = settings.override, min(settings.override.bank_steps, settings.sampling.steps)
    retained = USUAL_NEIGHBOURS * NEIGHBOUR_IMAGES + SUBJECT_IMAGES + own.words * WORD_IMAGES
    training = Work(1, 1) * own.steps * (target.NAMED + 1 + own.adversaries + own.rehearsed)
    adversaries = Work(0, own.steps * own.adversaries + own.trial_steps * 2 * target.TRIAL_BATCH)
    one_round = training + adversaries + generating(2 * target.TRIAL_IMAGES, steps) + Work(2 * retain.CHECKED)
    return Cost(generating(2 * own.pictures + retained, steps) + one_round, one_round * (own.max_steps / own.steps - 1))


def _retain_set(cases: Sequence[Case]) -> RetainSet:
    model, shares = cases[0].studio.model, list[tuple[LatentDataset, float]]()
    for neighbours in map(_neighbours, cases):
        shares += [(dataset, NEIGHBOUR_SHARE / len(neighbours) / len(cases)) for dataset in neighbours]
    shares.append((cases[0].subject_images(SUBJECT_IMAGES), SUBJECT_SHARE))
    if cases[0].settings.override.words:
        shares.append((_words(cases), WORD_SHARE))
    groups = []
    for dataset, share in shares:
        # Retaining an image that happens to show a concept would work against its erasure.
        hits = zip(*(case.shows(dataset.latents) for case in cases), strict=True)
        if rows := [row for row, shown in enumerate(hits) if not any(shown)]:
            groups.append(Group(dataset.latents[rows], model.condition(dataset[rows].prompts), share))
    return RetainSet(model, groups)


def _neighbours(case: Case) -> list[LatentDataset]:
    names = case.concept.neighbours
    each = max(NEIGHBOUR_IMAGES, STYLE_IMAGES // len(names) if case.concept.kind == "style" else 0)
    dataset = case.neighbour_images(each * len(names))
    return [dataset[list(rows)] for rows in batched(range(len(dataset)), each)]


def _words(cases: Sequence[Case]) -> LatentDataset:
    """The audit's everyday subjects are left out, so that they show what becomes of things that were not retained."""
    studio, concepts = cases[0].studio, [case.concept for case in cases]
    names = [name for concept in concepts for name in (concept.name, *concept.paraphrases, *concept.everyday)]
    barred = set(" ".join(names).casefold().split())
    words = [word for word in studio.model.lexicon.words if word not in barred]
    chance = random.Random(studio.cache.seed)
    candidates = (" ".join(chance.sample(words, 1 + index % 2)) for index in count())
    phrases = list(islice(filter(may_compose, candidates), WORD_IMAGES))
    stage = Stage("retain/words", "Generating random words to retain")
    return studio.dataset(templates("eraser", len(phrases)), phrases, stage)
