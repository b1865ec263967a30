"""Each image of the concept gets a partner: the same scene, with the replacement in its place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...inputs.prompts import cycle, fill
from ...models.sampling import SampleBatch, SamplerOptions
from ...training.cache import Stage
from ...training.case import Case
from ...training.studio import LatentDataset

# A lighter edit leaves a mixture of the two. So does one heavy edit at times, which a second washes out.
SKIPPED, EDITS = 0.2, 2


@dataclass(frozen=True)
class Pairs:
    images: LatentDataset
    partners: Tensor

    def __len__(self) -> int:
        return len(self.partners)

    def __getitem__(self, rows: list[int]) -> "Pairs":
        return Pairs(self.images[rows], self.partners[rows])

    def __add__(self, other: "Pairs") -> "Pairs":
        return Pairs(self.images + other.images, torch.cat([self.partners, other.partners]))


def plain_pairs(case: Case) -> Pairs:
    """The user's images count as much as the model's, however few they are."""
    stage = Stage("concept-images/eraser", "Generating the concept for the eraser")
    pairs = generated_pairs(case, case.concept.templates("eraser", case.settings.override.pictures), stage)
    if given := case.given("eraser"):
        pairs += Pairs(given, edited(case, given))[cycle(range(len(given)), max(len(given), len(pairs)))]
    return pairs


def generated_pairs(case: Case, forms: Sequence[str], stage: Stage) -> Pairs:
    """A partner is the original's own image of the replacement, from the same noise. No judge picks it."""
    concept, aligned = case.concept, case.settings.override.pairs == "aligned"
    images = case.studio.dataset(forms, [concept.name] * len(forms), stage, case.soft_prompt)
    own = replace(stage if aligned else stage.child("unaligned"), label="Generating partners", variant="partners")
    pairs = Pairs(images, case.studio.dataset(forms, [concept.replacement] * len(forms), own).latents)
    return pairs[case.rows_showing(images.latents)]


def edited(case: Case, images: LatentDataset) -> Tensor:
    """Partners for images whose noise is unknown."""
    prompts, latents = fill(images.templates, case.concept.replacement), images.latents
    skipped = SKIPPED if case.settings.override.pairs == "aligned" else 0.0
    for number in range(EDITS):
        stage = Stage(f"override/partners/{number}", "Editing toward the replacement")
        options = SamplerOptions(latents if skipped else None, skipped)
        latents = case.studio.generate(
            SampleBatch.seeded(prompts, case.studio.cache.seed, stage.id, options=options), stage
        )
    return latents
