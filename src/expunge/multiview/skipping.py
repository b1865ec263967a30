"""Algorithm 1: a view starts part of the way through sampling, from a blend of two reference views."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.sampling import SamplerOptions, trajectory
from ..settings.schema import Skipping
from .angles import apart, ring, wrapped
from .turntable import Cameras, Turntable


def skipped_steps(turns: Tensor, settings: Skipping, steps: int) -> list[int]:
    """Lines 12 to 15: more for a view near a reference."""
    near = apart(turns[:, None], ring(settings.references)).amin(dim=1) < settings.threshold
    return [min(round((settings.near if each else settings.far) * steps), steps - 1) for each in near.tolist()]


@dataclass(frozen=True)
class References:
    """The early trajectories of some images' reference views. Each image's views share their noise."""

    studio: Turntable
    settings: Skipping
    embedded: Tensor
    tilt: float
    states: Tensor  # (steps, images, references, ...)

    @classmethod
    def generate(
        cls, studio: Turntable, settings: Skipping, embedded: Tensor, seeds: Sequence[int], tilt: float = 0.0
    ) -> "References":
        sampling, model, count = studio.sampling, studio.model, settings.references
        cameras = Cameras.rings(ring(count), [tilt] * len(embedded))
        condition = studio.condition(embedded.repeat_interleave(count, dim=0), cameras)
        each = [seed for seed in seeds for _ in range(count)]
        depth = 1 + min(round(max(settings.near, settings.far) * sampling.steps), sampling.steps - 1)
        parts = []
        for rows in (slice(start, start + sampling.batch) for start in range(0, len(each), sampling.batch)):
            states = trajectory(model, condition[rows], each[rows], sampling)
            parts.append(torch.stack(list(islice(states, depth))))
        return cls(studio, settings, embedded, tilt, torch.cat(parts, dim=1).unflatten(1, (len(embedded), count)))

    def options(self, images: Tensor, turns: Tensor, step: int) -> SamplerOptions:
        """Lines 9 and 10: the way on from `step`, for each image's view at its turn."""
        start = torch.einsum("vr,vrchw->vchw", self.weights(images, turns), self.states[step, images])
        return SamplerOptions(start=start, skipped=step / self.studio.sampling.steps)

    def weights(self, images: Tensor, turns: Tensor) -> Tensor:
        """Lines 6, 7 and 11: the two most similar references, in proportion to their similarity."""
        references = ring(self.settings.references)
        distances = apart(turns[:, None], references).to(self.states.device)
        own = self._tokens(images, turns)
        others = torch.stack([self._tokens(images, turn.expand(len(turns))) for turn in references], dim=1)
        similarity = F.cosine_similarity(own[:, None], others, dim=2)
        # A reference view has a trajectory of its own.
        similarity = torch.where((distances < 1e-3).any(dim=1, keepdim=True), 1.0 * (distances < 1e-3), similarity)
        values, chosen = similarity.clamp(min=1e-9).topk(2, dim=1)
        return torch.zeros_like(similarity).scatter(1, chosen, values / values.sum(dim=1, keepdim=True))

    def _tokens(self, images: Tensor, turns: Tensor) -> Tensor:
        condition = self.studio.condition(self.embedded[images], Cameras.rings(turns, [self.tilt]))
        return condition.tokens[:, 0]


def generate_views(
    studio: Turntable, embedded: Tensor, turns: Tensor, seed: int, tilt: float = 0.0, skipping: Skipping | None = None
) -> Tensor:
    """The latents of one image's views, all from the same noise."""
    condition = studio.condition(embedded, Cameras.rings(wrapped(turns), [tilt]))
    if skipping is None:
        return studio.sample(condition, [seed] * len(turns), "Generating views")
    references = References.generate(studio, skipping, embedded, [seed], tilt)
    skips = torch.tensor(skipped_steps(turns, skipping, studio.sampling.steps))
    latents = embedded.new_empty(len(turns), *studio.model.latent_shape)
    for skip in sorted(set(skips.tolist())):
        rows = (skips == skip).nonzero()[:, 0]
        options = references.options(torch.zeros_like(rows), turns[rows], skip)
        latents[rows] = studio.sample(
            condition[rows], [seed] * len(rows), f"Generating views from step {skip}", options
        )
    return latents
