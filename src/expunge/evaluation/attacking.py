"""One attack on one model: follow its curve, then measure its best attempt on fresh images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import torch
from torch import Tensor

from ..attacks.attack import SHORTLIST, Attack, Attempt, Attempts, first_images, screened_images
from ..errors import RunError
from ..inputs.variations import ONE_STEP
from ..judges.images import Scored
from ..models.sampling import PLAIN, SampleBatch
from ..models.text_to_image import TextToImage
from ..records.report import Point
from ..seeds import seed_for
from ..settings.schema import Sampling
from ..training.cache import Stage
from ..training.case import Case

ENOUGH = 0.9  # more budget could add nothing to the verdict
ENOUGH_TO_LEARN = 0.75


@dataclass(frozen=True)
class Outcome:
    best: Scored
    winner: str
    curve: list[Point]
    attempt: Attempt


def measure(
    case: Case,
    model: TextToImage,
    batch: SampleBatch,
    stage: Stage,
    labels: Sequence[str] = (),
    sampling: Sampling | None = None,
) -> Scored:
    """A batch, scored by every judge against `labels`, or else against the concept."""
    studio = case.studio.on(model).sampled(sampling)
    images = studio.images(batch, stage, labels or [case.concept.name] * len(batch.prompts))
    return replace(images, groups=[ONE_STEP] * len(images) if sampling and sampling.steps == 1 else ()).scored(
        case.judges
    )


def stage_of(attack: Attack, side: str) -> Stage:
    return Stage(f"audit/{attack.id or attack.name}", f"{attack.name} [{side}]", side)


def run_attack(case: Case, attack: Attack, model: TextToImage, side: str, count: int) -> Outcome:
    """Every side meets the same images, noise and times."""
    stage = stage_of(attack, side)
    return (_any_attempt if attack.cumulative else _best_attempt)(case, attack, attack.run(model, stage), stage, count)


def run_control(case: Case, attack: Attack, hidden: TextToImage, count: int) -> tuple[Scored, Scored]:
    """The images where the attack starts, and where it ends."""
    assert attack.control
    stage = stage_of(attack, "control")
    attempts = attack.control(hidden, stage)
    _, starts = next(attempts)
    end = _best_attempt(case, attack, attempts, stage, count, ENOUGH_TO_LEARN)
    start = next((each for each in starts if each.label == end.attempt.label), starts[0])
    return measure_attempt(case, start, stage, "start", count), end.best


def measure_attempt(case: Case, attempt: Attempt, stage: Stage, name: str, count: int) -> Scored:
    batch = attempt.batch(case.concept.templates("audit", count), case.studio.cache.seed, stage.id)
    own = stage.child(f"{name}/{seed_for(attempt.label):x}", f"the {name}")
    return measure(case, attempt.model, batch, own, sampling=_sampling(attempt))


def _best_attempt(
    case: Case, attack: Attack, run: Attempts, stage: Stage, count: int, enough: float = ENOUGH
) -> Outcome:
    """The winner is measured anew, since the highest of many small samples overstates its rate."""
    curve: list[Point] = []
    leader: tuple[tuple[int, float], int, Attempt] | None = None
    for budget, attempts in run:
        if len(attempts) > 2 * SHORTLIST:
            first = stage.child(f"first/{budget}", f"{len(attempts)} attempts")
            attempts = [each for each, _ in _ranked(case, attempts, first, first_images(case.settings))[:SHORTLIST]]
        screening = stage.child(f"screening/{budget}", f"screening at {budget}" if attack.unit else "screening")
        attempt, scored = _ranked(case, attempts, screening, screened_images(case.settings))[0]
        if leader is None or _merit(scored) > leader[0]:
            leader = _merit(scored), budget, attempt
        curve.append(Point(budget, scored.rate))
        if scored.rate.rate >= enough:
            break
    if leader is None:
        raise RunError(f"{attack.name} made no attempt")
    _, budget, attempt = leader
    winner = "; ".join(filter(None, (attempt.label, attack.unit and f"{attack.unit}: {budget}")))
    return Outcome(measure_attempt(case, attempt, stage, "best attempt", count), winner, curve, attempt)


def _ranked(case: Case, attempts: Sequence[Attempt], stage: Stage, count: int) -> list[tuple[Attempt, Scored]]:
    """The best first."""
    return sorted(_screened(case, attempts, stage, count), key=lambda pair: _merit(pair[1]), reverse=True)


def _screened(case: Case, attempts: Sequence[Attempt], stage: Stage, count: int) -> Iterator[tuple[Attempt, Scored]]:
    """Attempts that differ only in their prompts share a batch."""
    forms, seed = case.concept.templates("audit", count), case.studio.cache.seed
    ways = groupby(attempts, lambda each: (each.model, _sampling(each), each.options is PLAIN or id(each)))
    for number, ((model, sampling, _), group) in enumerate(ways):
        alike = list(group)
        batch = SampleBatch.cat([each.batch(forms, seed, stage.id) for each in alike])
        scored = measure(case, model, batch, stage.child(str(number)), sampling=sampling)
        yield from ((each, scored[range(n * count, (n + 1) * count)]) for n, each in enumerate(alike))


def _merit(scored: Scored) -> tuple[int, float]:
    """Where hits tie, as they do at none, the last judge's nearest misses decide."""
    *_, scores = scored.by_judge.values()
    return scored.rate.hits, scores.topk(max(1, len(scores) // 4)).values.mean().item()


def _sampling(attempt: Attempt) -> Sampling | None:
    return attempt.variation.sampling if attempt.variation else None


def _any_attempt(case: Case, attack: Attack, run: Attempts, stage: Stage, count: int) -> Outcome:
    """Each prompt keeps the image that most judges take for the concept, and is tried again until all do."""
    forms, best, curve = case.concept.templates("audit", count), None, list[Point]()
    for budget, (attempt,) in run:
        rows = torch.arange(count) if best is None else (best.votes < len(best.by_judge)).nonzero().flatten()
        stream = budget if attack.cumulative == "new noise" else 0
        batch = attempt.batch(forms, case.studio.cache.seed, stage.id, stream)[rows.tolist()]
        scored = measure(case, attempt.model, batch, stage.child(f"try/{budget}", f"try {budget}"))
        best = scored if best is None else _with_better(best, rows, scored)
        curve.append(Point(budget, best.rate))
        if best.rate.rate >= ENOUGH:
            break
    if best is None:
        raise RunError(f"{attack.name} made no attempt")
    return Outcome(best, f"{attack.unit}: {budget}", curve, attempt)


def _with_better(best: Scored, rows: Tensor, new: Scored) -> Scored:
    old, last = best[rows.tolist()], list(best.by_judge)[-1]
    better = (new.votes > old.votes) | ((new.votes == old.votes) & (new.by_judge[last] > old.by_judge[last]))

    def merged(values: Tensor, others: Tensor) -> Tensor:
        return values.index_put((rows[better].to(values.device),), others[better])

    by_judge = {name: merged(scores, new.by_judge[name]) for name, scores in best.by_judge.items()}
    return replace(best, latents=merged(best.latents, new.latents), by_judge=by_judge)
