"""override for text models. It retains neighbours and other subjects in every style, and what random prompts give."""

from collections.abc import Sequence

from ...inputs.concept import USUAL_NEIGHBOURS
from ...inputs.prompts import spread, templates
from ...models.denoiser import Role
from ...settings.schema import Settings
from ...training.cache import Stage
from ...training.case import Case
from ...training.cost import Cost, Work, generating
from ...training.inversion import soft_prompt_rates
from .. import styles
from ..erasure import Erasure
from ..retaining import Retaining
from ..styles import find_styles, in_styles
from . import retain, target, trial
from .retain import RetainSet
from .target import TextTarget
from .trainer import GUIDED_EVERY, OverrideTrainer

# Cross-attention would learn to distrust the tokens that it met, and every unfamiliar word with them.
ROLE: Role = "image"
NEIGHBOUR_IMAGES = 12  # of each
STYLE_IMAGES = 96  # of a style's neighbours together, since a style is lost on the subjects that it is not seen on
SUBJECT_IMAGES = 96
RANDOM_IMAGES = 96  # each from random words, from random tokens and from no prompt
NEIGHBOUR_SHARE, SUBJECT_SHARE, RANDOM_SHARE = 0.27, 0.15, 0.58


def erase(cases: Sequence[Case]) -> Erasure:
    return trainer(cases).run()


def trainer(cases: Sequence[Case]) -> OverrideTrainer:
    model, cache, settings = cases[0].studio.model, cases[0].studio.cache, cases[0].settings
    every = [case.with_fewer_steps(settings.override.bank_steps) for case in (*cases, *cases[0].earlier)]
    found = [find_styles(case, settings.override.styles) for case in every]
    targets = [TextTarget(case, model, own) for case, own in zip(every, found, strict=True)]
    rates = soft_prompt_rates(model, settings.override.adversary_rate)
    new, earlier = targets[: len(cases)], targets[len(cases) :]
    return OverrideTrainer(new, _retain_set(every, found), settings, cache, rates, earlier, ROLE)


def cost(settings: Settings) -> Cost:
    own, steps = settings.override, min(settings.override.bank_steps, settings.sampling.steps)
    retained = USUAL_NEIGHBOURS * NEIGHBOUR_IMAGES + SUBJECT_IMAGES + own.words * 3 * RANDOM_IMAGES
    pairs, searches = own.pictures * (1 + own.styles / target.STYLED_SHARE), 2 + own.styles
    training = Work(1, 1) * own.steps * (target.NAMED + bool(own.adversaries) + own.adversaries + own.rehearsed)
    checks = Work(2 * retain.CHECKED) * (2 + own.steps / GUIDED_EVERY)
    attempt = Work(0, own.trial_steps * searches * trial.BATCH) + generating(3 * searches * trial.IMAGES, steps)
    one_round, rounds = training + Work(0, own.steps * own.adversaries) + checks, own.max_steps / own.steps
    first = styles.work(own.styles, steps) + generating(2 * pairs + retained, steps)
    return Cost(first + one_round + attempt, one_round * (rounds - 1) + attempt * (rounds * target.TRIALS - 1))


def _retain_set(cases: Sequence[Case], found: Sequence[Sequence[str]]) -> RetainSet:
    retaining, first, groups = Retaining(cases), cases[0], []
    for case, own in zip(cases, found, strict=True):
        least = STYLE_IMAGES if case.concept.kind == "style" else 0
        names = spread(case.concept.neighbours, max(least, NEIGHBOUR_IMAGES * len(case.concept.neighbours)))
        forms = in_styles(case.concept.templates("eraser", len(names)), own, every=2)
        stage = Stage(f"retain/neighbours/{case.concept.name}", "Generating neighbours to retain")
        groups.append((retaining.named(forms, names, stage), NEIGHBOUR_SHARE / len(cases)))
    every_style = list(dict.fromkeys(style for own in found for style in own))
    forms = in_styles(templates("eraser", SUBJECT_IMAGES), every_style)
    names = spread(first.concept.bystanders, SUBJECT_IMAGES)
    stage = Stage("retain/subjects", "Generating other subjects to retain")
    groups.append((retaining.named(forms, names, stage), SUBJECT_SHARE))
    if first.settings.override.words:
        forms = in_styles(templates("eraser", RANDOM_IMAGES), every_style)
        random = retaining.words(forms), retaining.random_tokens(forms), retaining.unprompted(RANDOM_IMAGES)
        groups += [(images, RANDOM_SHARE / len(random)) for images in random]
    return RetainSet.of(first.studio.model, groups, first.settings.sampling.guidance)
