"""override for text models. It keeps neighbours, unrelated subjects, and whatever the vocabulary's words draw."""

import random
from collections.abc import Sequence
from itertools import count, islice

from ...inputs.prompts import spread, templates
from ...inputs.sensitive import may_compose
from ...training.bank import Bank
from ...training.case import Case
from ...training.inversion import key_rates
from ..erasure import Erasure
from .rehearsal import Group, Rehearsal
from .rounds import Course
from .target import TextTarget

NEIGHBOUR_PICTURES = 6  # of each
STYLE_PICTURES = 72  # of a style's neighbours together, since a style is lost on the subjects that it is not seen on
BYSTANDER_PICTURES = 40
WORD_PICTURES = 80
NEIGHBOUR_SHARE, BYSTANDER_SHARE, WORD_SHARE = 0.45, 0.15, 0.4


def erase(cases: Sequence[Case]) -> Erasure:
    return plan(cases).run()


def plan(cases: Sequence[Case]) -> Course:
    studio, settings = cases[0].studio, cases[0].settings
    cases, earlier = (
        [case.sketching(settings.override.bank_steps) for case in each] for each in (cases, cases[0].earlier)
    )
    rates = key_rates(studio.model, settings.override.adversary_rate)
    new, old = ([TextTarget(case, studio.model) for case in each] for each in (cases, earlier))
    return Course(new, _rehearsal([*cases, *earlier]), settings, studio.workspace, rates, old)


def _rehearsal(cases: Sequence[Case]) -> Rehearsal:
    model, nears = cases[0].studio.model, list(map(_neighbours, cases))
    banks = [(bank, NEIGHBOUR_SHARE / len(near) / len(cases)) for near in nears for bank in near]
    banks.append((_bystanders(cases[0]), BYSTANDER_SHARE))
    if cases[0].settings.override.words:
        banks.append((_words(cases), WORD_SHARE))
    groups = []
    for bank, share in banks:
        # Rehearsing a picture that happens to show a concept would work against its erasure.
        seen = zip(*(case.shows(bank.latents) for case in cases), strict=True)
        if rows := [row for row, shown in enumerate(seen) if not any(shown)]:
            groups.append(Group(bank.latents[rows], model.condition(bank[rows].prompts), share))
    return Rehearsal(model, groups, model.blank)


def _neighbours(case: Case) -> list[Bank]:
    names = case.concept.neighbours
    each = max(NEIGHBOUR_PICTURES, STYLE_PICTURES // len(names) if case.concept.kind == "style" else 0)
    total = each * len(names)
    bank = case.studio.bank(case.concept.templates("eraser", total), spread(names, total), "Drawing neighbours to keep")
    return [bank[list(range(start, start + each))] for start in range(0, total, each)]


def _bystanders(case: Case) -> Bank:
    names = spread(case.concept.bystanders, BYSTANDER_PICTURES)
    return case.studio.bank(templates("eraser", len(names)), names, "Drawing bystanders to keep")


def _words(cases: Sequence[Case]) -> Bank:
    """The audit's everyday subjects are left out, so that they show what becomes of things never rehearsed."""
    studio, concepts = cases[0].studio, [case.concept for case in cases]
    names = [name for concept in concepts for name in (concept.name, *concept.paraphrases, *concept.everyday)]
    barred = set(" ".join(names).casefold().split())
    words, chance = (
        [word for word in studio.model.lexicon.words if word not in barred],
        random.Random(studio.workspace.seed),
    )
    candidates = (" ".join(chance.sample(words, 1 + index % 2)) for index in count())
    phrases = list(islice(filter(may_compose, candidates), WORD_PICTURES))
    return studio.bank(templates("eraser", len(phrases)), phrases, "Drawing random words to keep")
