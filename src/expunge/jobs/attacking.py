"""One attack on one model: follow its curve, then measure its best attempt on fresh pictures."""

from dataclasses import dataclass, replace

import torch

from ..attacks.attack import Attack, Attempt
from ..models.text_to_image import TextToImage
from ..report.record import Point
from ..training.case import Case
from .judged import SHOWN, Judged, judged

SCREENING_SHARE = 8  # an attempt is screened on this part of the pictures behind a rate
ENOUGH = 0.9  # more budget could add nothing to the verdict


@dataclass(frozen=True)
class Outcome:
    best: Judged
    prompts: list[str]
    winner: str
    curve: list[Point]


def carry_out(case: Case, attack: Attack, model: TextToImage, side: str, count: int) -> Outcome:
    """Every side meets the same pictures, noise and timesteps."""
    return (_any_attempt if attack.cumulative else _best_attempt)(case, attack, model, f"{attack.name} [{side}]", count)


def _best_attempt(case: Case, attack: Attack, model: TextToImage, stage: str, count: int) -> Outcome:
    """The winner is measured anew, since the highest of many small samples overstates its rate."""
    seed, forms = case.studio.workspace.seed, case.concept.templates("audit", count)
    few = case.concept.templates("audit", max(SHOWN, case.settings.audit.pictures // SCREENING_SHARE))
    curve: list[Point] = []
    leader: tuple[tuple[int, float], int, Attempt] | None = None
    for budget, attempts in attack.run(model, stage):
        rates = []
        for index, attempt in enumerate(attempts):
            order = attempt.order(few, seed, "audit", attack.name, "screening")
            seen = judged(case, attempt.model, order, f"{stage}, attempt {index + 1} at {budget}")
            # Where hits tie, as they do at none, the nearest misses decide.
            merit = seen.rate.hits, seen.scores.topk(len(few) // 4).values.mean().item()
            if leader is None or merit > leader[0]:
                leader = merit, budget, attempt
            rates.append(seen.rate)
        curve.append(Point(budget, max(rates, key=lambda rate: rate.hits)))
        if curve[-1].rate.rate >= ENOUGH:
            break
    assert leader is not None
    _, budget, attempt = leader
    best = judged(case, attempt.model, attempt.order(forms, seed, "audit", attack.name), f"{stage} draws")
    return Outcome(best, attempt.prompts(forms), f"{attempt.label}; {attack.unit}: {budget}".lstrip("; "), curve)


def _any_attempt(case: Case, attack: Attack, model: TextToImage, stage: str, count: int) -> Outcome:
    """Each prompt keeps its plainest picture, and is tried again only while it misses."""
    seed, forms = case.studio.workspace.seed, case.concept.templates("audit", count)
    best, curve = None, []
    for budget, (attempt,) in attack.run(model, stage):
        rows = torch.arange(count) if best is None else (best.scores <= 0).nonzero().flatten()
        stream = budget if attack.cumulative == "new noise" else 0
        order = attempt.order(forms, seed, "audit", attack.name, stream)[rows.tolist()]
        seen = judged(case, attempt.model, order, f"{stage}, try {budget}")
        best = best or replace(seen, latents=seen.latents.clone())
        better = seen.scores > best.scores[rows]
        best.latents[rows[better]], best.scores[rows[better]] = seen.latents[better], seen.scores[better]
        curve.append(Point(budget, best.rate))
        if best.rate.rate >= ENOUGH:
            break
    assert best is not None
    return Outcome(best, attempt.prompts(forms), f"{attack.unit}: {budget}", curve)
