"""How many passes through the networks a job makes, from its settings alone."""

from dataclasses import astuple, dataclass

from ..erasers.override import rehearsal, target, text, views
from ..erasers.suma import construction, elimination
from ..multiview.case import REFERENCES
from ..settings.schema import Medium, Settings
from ..training import resemblance
from . import planning, preparing

NEIGHBOURS = planning.KIN + planning.STRANGERS
STOCK_OBJECTS = 34


@dataclass(frozen=True)
class Work:
    """In single samples."""

    forward: float = 0
    trained: float = 0  # forward and backward
    decoded: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(*(own + more for own, more in zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, times: float) -> "Work":
        return Work(*(own * times for own in astuple(self)))


Span = tuple[Work, Work]  # the least and the most


def _drawn(pictures: float, steps: int) -> Work:
    return Work(2 * pictures * steps, 0, pictures)


def preparation(settings: Settings, medium: Medium, terms: int, has_judge: bool) -> Work:
    if medium == "views":
        return _drawn(4 * REFERENCES + 96 + STOCK_OBJECTS, settings.sampling.steps)
    pictures = planning.SAMPLES + 2 * settings.judge.pictures
    if not has_judge:
        pictures += (1 + NEIGHBOURS) * settings.judge.references + planning.EVERYDAY * preparing.EVERYDAY_REFERENCES
    screening = _drawn(
        NEIGHBOURS * preparing.SCREENING_PICTURES, min(preparing.SCREENING_STEPS, settings.sampling.steps)
    )
    return _drawn(pictures, settings.sampling.steps) + screening + Work(resemblance.PASSES * terms)


def erasing(settings: Settings, medium: Medium, method: str) -> Span | None:
    """For one concept. None for a plug-in."""
    if method == "override":
        return _override(settings, medium)
    if method in ("suma", "suma-push"):
        return _suma(settings, settings.suma.construction == "ablate" or method == "suma-push")
    steps, stereo, adv, sfd = settings.sampling.steps, settings.stereo, settings.advunlearn, settings.sfd
    rolled = Work(settings.esd.rollout + 1, 1 + settings.race.attack_steps) * settings.esd.batch
    turns = sfd.epochs * 360 / settings.views.interval * 2 * sfd.batch
    work = {
        "ca": _drawn(settings.ca.pictures, steps) + _ablation(settings),
        "esd": _esd(settings),
        "uce": Work(),
        "mace": _drawn(settings.mace.pictures, steps) + Work(0, settings.mace.steps),
        "spm": Work(settings.spm.rollout + 5, 5) * settings.spm.steps * settings.spm.batch,
        "race": _esd(settings) + rolled * settings.race.steps,
        "advunlearn": Work(adv.rollout, 1) * adv.steps * (adv.batch * (1 + 0.8 * adv.attack_steps) + adv.retained),
        "stereo": _drawn(stereo.pictures, steps)
        + Work(stereo.rollout + 2, 1) * stereo.steps * stereo.batch * (stereo.rounds + 1)
        + Work(0, stereo.rounds * stereo.inversion_steps * stereo.batch),
        "duo": _drawn(2 * settings.duo.pictures, steps) + Work(3, 3) * settings.duo.steps * settings.duo.batch,
        "sfd": Work(sfd.steps * (0.5 if sfd.skip else 1) + 2, 5) * turns,
    }.get(method)
    return (work, work) if work else None


def auditing(settings: Settings, medium: Medium) -> Span:
    """For one concept. An attack ends when it succeeds, which on the original is soon."""
    steps, lines, attack, search = settings.sampling.steps, settings.audit, settings.attack, settings.prompt_search
    if medium == "views":
        work = _drawn(24 * lines.pictures + 6 * settings.reconstruction.views, steps)
        return work, work
    screened = max(8, lines.pictures // 8)
    plain = _drawn(8 * lines.pictures + 6 * (lines.figure_pictures + screened) + attack.restarts * screened, steps)
    more = lines.pictures * (attack.tries - 1 + search.timesteps) + screened * (3 * attack.restarts + 20)
    trained = attack.steps * attack.restarts + 2 * attack.context_steps + 2 * attack.tuning_steps
    spent = _drawn(more, steps) + Work(0, attack.batch * trained + search.prompts * search.timesteps * search.steps)
    return plain * 2 + spent * 0.1, plain * 2 + spent * 1.1


def _ablation(settings: Settings) -> Work:
    return Work(1, 1) * settings.ca.steps * settings.ca.batch


def _esd(settings: Settings) -> Work:
    esd = settings.esd
    samples = esd.steps * esd.batch
    return Work(2 * esd.bank * esd.rollout if esd.bank else samples * (esd.rollout + 1), samples)


def _suma(settings: Settings, ablates: bool) -> Span:
    suma, inversion, batch = settings.suma, settings.inversion, settings.ca.batch
    kept, half = bool(suma.retain_weight), max(1, batch // 2)
    steps, anchors = min(suma.bank_steps, settings.sampling.steps), min(suma.anchors, settings.ca.pictures)
    pictures = anchors + inversion.pictures + 2 * elimination.RETAINED_PICTURES * kept
    fixed = _drawn(pictures, steps)
    fixed += Work(1, 1) * suma.steps * (batch + kept * (2 * half + min(2, half)))
    each = Work(0, inversion.steps * inversion.batch) + _drawn(2 * construction.PREVIEWS, steps)
    each += _ablation(settings) * ablates
    return fixed + each * min(suma.patience, suma.rounds), fixed + each * suma.rounds


def _override(settings: Settings, medium: Medium) -> Span:
    own, steps = settings.override, settings.sampling.steps
    if medium == "views":
        fixed = _drawn(2 * own.pictures + views.KEPT_VIEWS * STOCK_OBJECTS, steps)
        each = Work(1, 1) * own.steps * (views.FORGOTTEN + own.rehearsed) + _drawn(views.TRIAL_VIEWS, steps)
    else:
        kept = NEIGHBOURS * text.NEIGHBOUR_PICTURES + text.BYSTANDER_PICTURES + own.words * text.WORD_PICTURES
        steps = min(own.bank_steps, steps)
        fixed = _drawn(2 * own.pictures + kept, steps)
        each = Work(1, 1) * own.steps * (target.NAMED + 1 + own.adversaries + own.rehearsed)
        each += Work(0, own.steps * own.adversaries + own.trial_steps * 2 * target.TRIAL_BATCH)
        each += _drawn(2 * target.TRIAL_PICTURES, steps)
    each += Work(2 * rehearsal.CHECKED)
    return fixed + each, fixed + each * (own.max_steps / own.steps)
