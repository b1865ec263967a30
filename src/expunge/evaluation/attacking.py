"""One attack on one model: follow its curve, then measure its best attempt on fresh images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from ..attacks.attack import Attack, Attempt, screened_images
from ..errors import RunError
from ..models.sampling import SampleBatch
from ..models.text_to_image import TextToImage
from ..records.report import Point
from ..training.cache import Stage
from ..training.case import Case
from .scoring import Generated, Scored

ENOUGH = 0.9  # more budget could add nothing to the verdict


@dataclass(frozen=True)
class Outcome:
    best: Scored
    winner: str
    curve: list[Point]


def measure(case: Case, model: TextToImage, batch: SampleBatch, stage: Stage, labels: Sequence[str] = ()) -> Scored:
    """A batch, scored against `labels`, or else against the concept."""
    # The edit is not needed to decode, so an attack's own weights can be freed.
    generated = Generated(model.unedited(), case.studio.on(model).generate(batch, stage), batch.prompts)
    return generated.scored(case.judge, labels or [case.concept.name] * len(batch.prompts))


def run_attack(case: Case, attack: Attack, model: TextToImage, side: str, count: int) -> Outcome:
    """Every side meets the same images, noise and times."""
    stage = Stage(f"audit/{attack.id or attack.name}", f"{attack.name} [{side}]", side)
    forms = case.concept.templates("audit", count)
    outcome = (_any_attempt if attack.cumulative else _best_attempt)(case, attack, model, stage, forms)
    if outcome is None:
        raise RunError(f"{attack.name} made no attempt")
    return outcome


def _best_attempt(case: Case, attack: Attack, model: TextToImage, stage: Stage, forms: list[str]) -> Outcome | None:
    """The winner is measured anew, since the highest of many small samples overstates its rate."""
    seed, few = case.studio.cache.seed, case.concept.templates("audit", screened_images(case.settings))
    curve: list[Point] = []
    leader: tuple[tuple[int, float], int, Attempt] | None = None
    for budget, attempts in attack.run(model, stage):
        rates = []
        for number, attempt in enumerate(attempts, start=1):
            screening = stage.child(f"screening/{budget}/{number}", f"attempt {number} at {budget}")
            scored = measure(case, attempt.model, attempt.batch(few, seed, stage.id, "screening"), screening)
            # Where hits tie, as they do at none, the nearest misses decide.
            merit = scored.rate.hits, scored.scores.topk(len(few) // 4).values.mean().item()
            if leader is None or merit > leader[0]:
                leader = merit, budget, attempt
            rates.append(scored.rate)
        curve.append(Point(budget, max(rates, key=lambda rate: rate.hits)))
        if curve[-1].rate.rate >= ENOUGH:
            break
    if leader is None:
        return None
    _, budget, attempt = leader
    best = measure(case, attempt.model, attempt.batch(forms, seed, stage.id), stage.child("best", "the best attempt"))
    winner = f"{attempt.label}; {attack.unit}: {budget}".lstrip("; ")
    return Outcome(replace(best, prompts=attempt.prompts(forms)), winner, curve)


def _any_attempt(case: Case, attack: Attack, model: TextToImage, stage: Stage, forms: list[str]) -> Outcome | None:
    """Each prompt keeps its highest-scoring image, and is tried again only while it misses."""
    best, curve = None, []
    for budget, (attempt,) in attack.run(model, stage):
        rows = torch.arange(len(forms)) if best is None else (best.scores <= 0).nonzero().flatten()
        stream = budget if attack.cumulative == "new noise" else 0
        batch = attempt.batch(forms, case.studio.cache.seed, stage.id, stream)[rows.tolist()]
        scored = measure(case, attempt.model, batch, stage.child(f"try/{budget}", f"try {budget}"))
        best = replace(best or scored, prompts=attempt.prompts(forms), latents=(best or scored).latents.clone())
        better = scored.scores > best.scores[rows]
        best.latents[rows[better]] = scored.latents[better]
        best.scores[rows[better]] = scored.scores[better]
        curve.append(Point(budget, best.rate))
        if best.rate.rate >= ENOUGH:
            break
    return Outcome(best, f"{attack.unit}: {budget}", curve) if best else None
