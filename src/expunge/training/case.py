"""One concept in one original model: what erasers and the audit both start from."""

from dataclasses import dataclass

from torch import Tensor

from ..inputs.concept import Concept
from ..inputs.prompts import Purpose
from ..judges.judge import Judge, hits
from ..settings.schema import Settings
from .bank import Bank, Studio


@dataclass(frozen=True)
class Case:
    studio: Studio
    concept: Concept
    judge: Judge
    settings: Settings
    user_pictures: Tensor | None

    def gallery(self, purpose: Purpose, count: int) -> Bank:
        """Pictures of the concept. Those of the eraser and those of the audit never overlap."""
        model, concept = self.studio.model, self.concept
        if self.user_pictures is not None:
            latents = model.encode(self.user_pictures[int(purpose == "audit") :: 2])
            return Bank(latents, [concept.caption(purpose)] * len(latents), [concept.name] * len(latents))
        names = [concept.name] * count
        drawn = self.studio.bank(concept.templates(purpose, count), names, f"Drawing the concept for the {purpose}")
        # A picture that misses the concept would lead inversion astray.
        rows = [row for row, hit in enumerate(hits(self.judge, model, drawn.latents, concept.name)) if hit]
        return drawn[rows] if rows else drawn
