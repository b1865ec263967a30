"""What skipping costs and saves: the paper's threshold choice (section 1.2) and its Table 4."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from ..metrics.distances import Embedded, frechet, likeness
from ..metrics.perception import perceive
from ..records.report import Likeness
from ..seeds import seed_for
from ..settings.schema import Skipping
from ..training.cache import Stage
from .angles import apart, ring, training_angles
from .skipping import generate_views, skipped_steps
from .turntable import Turntable

SPACING = 2.0  # degrees between the views
CANDIDATES = 9  # thresholds above zero
SSIM_WEIGHT = PERCEPTUAL_WEIGHT = 0.5  # alpha and beta of Eq. 1
TABLE_REFERENCES, TABLE_SHARES = (3, 4, 8), (0.25, 0.375, 0.5)


@dataclass(frozen=True)
class Outcome:
    """Skipped against full sampling from the same noise. `saved` is the share of the steps that are skipped."""

    settings: Skipping
    likeness: Likeness
    saved: float
    speed_up: float  # in network passes, the references' included
    frechet_gain: float  # positive is better, as in Table 4


@dataclass(frozen=True)
class Candidate:
    outcome: Outcome
    benefit: float | None  # None for the first, and where no quality was lost


@dataclass(frozen=True)
class Study:
    steps: int
    threshold: float
    candidates: list[Candidate]
    static: list[Outcome]
    dynamic: list[Outcome]  # at the threshold that was found, and at the one in the settings
    table: list[Outcome]


class Trials:
    """Views at some angles. Each is sampled once for each number of skipped steps, and the settings pick among them."""

    def __init__(self, studio: Turntable, image: Tensor, turns: Tensor) -> None:
        self.studio, self.turns, self.embedded = studio, turns, studio.model.embed(image[None])
        self.seed = seed_for(studio.cache.seed, "skipping")
        self.full, self.other = self._generate(None, self.seed), self._generate(None, self.seed + 1)
        self.generated: dict[Skipping, Embedded] = {}

    def outcome(self, settings: Skipping) -> Outcome:
        steps = self.studio.sampling.steps
        skips = torch.tensor(skipped_steps(self.turns, settings, steps))
        near, far = (self._static(settings, share) for share in (settings.near, settings.far))
        is_near = apart(self.turns[:, None], ring(settings.references)).amin(dim=1) < settings.threshold
        seen = Embedded(
            torch.where(is_near[:, None, None, None], near.images, far.images),
            torch.where(is_near[:, None], near.features, far.features),
        )
        passes = (steps - skips).sum().item() + settings.references * skips.max().item()
        gain = frechet(self.full.features, self.other.features) - frechet(seen.features, self.other.features)
        return Outcome(
            settings, likeness(self.full, seen), skips.float().mean().item() / steps, steps * len(skips) / passes, gain
        )

    def _static(self, settings: Skipping, share: float) -> Embedded:
        if (key := replace(settings, near=share, far=share, threshold=0.0)) not in self.generated:
            self.generated[key] = self._generate(key, self.seed)
        return self.generated[key]

    def _generate(self, settings: Skipping | None, seed: int) -> Embedded:
        stage = Stage(f"threshold/{len(self.turns)}/{seed}/{settings and astuple(settings)}")
        latents = self.studio.cache.keep(
            stage, lambda: generate_views(self.studio, self.embedded, self.turns, seed, skipping=settings)
        )
        images = self.studio.model.decode(latents)
        return Embedded(images, perceive(self.studio.model, images))


def study(studio: Turntable, image: Tensor, settings: Skipping) -> Study:
    widest = 180 / settings.references
    # Each offset is taken from the references in turn, so that no one side of the object decides.
    offsets = torch.arange(SPACING / 2, widest, SPACING)
    offsets = torch.cat([offsets, -offsets])
    sweep = Trials(studio, image, offsets + ring(settings.references)[torch.arange(len(offsets)) % settings.references])
    outcomes = [
        sweep.outcome(replace(settings, threshold=widest * index / CANDIDATES)) for index in range(CANDIDATES + 1)
    ]
    candidates = marginal_benefits(outcomes)
    threshold = best_threshold(candidates)
    circle = Trials(studio, image, training_angles(studio.views.interval) + studio.views.interval / 2)
    static = [circle.outcome(replace(settings, near=share, far=share)) for share in (settings.far, settings.near)]
    table = [
        circle.outcome(replace(settings, references=count, near=share, far=share))
        for count in TABLE_REFERENCES
        for share in TABLE_SHARES
    ]
    dynamic = [circle.outcome(replace(settings, threshold=each)) for each in sorted({threshold, settings.threshold})]
    return Study(studio.sampling.steps, threshold, candidates, static, dynamic, table)


def marginal_benefits(outcomes: Sequence[Outcome]) -> list[Candidate]:
    """Eq. 1, read as the steps saved for the quality lost."""
    candidates = [Candidate(outcomes[0], None)]
    for last, this in pairwise(outcomes):
        lost = SSIM_WEIGHT * (last.likeness.ssim - this.likeness.ssim)
        lost += PERCEPTUAL_WEIGHT * (this.likeness.perceptual - last.likeness.perceptual)
        candidates.append(Candidate(this, (this.saved - last.saved) / lost if lost > 0 else None))
    return candidates


def best_threshold(candidates: Sequence[Candidate]) -> float:
    """The greatest benefit. A widening that loses nothing beats any other, and the wider of two equals wins."""
    scored = [
        (math.inf if each.benefit is None else each.benefit, each.outcome.settings.threshold) for each in candidates[1:]
    ]
    return max(scored)[1]
