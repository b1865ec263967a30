"""Each image of the concept gets a partner: the same scene and pose, with the replacement in its place."""

from dataclasses import replace

from torch import Tensor

from ...inputs.prompts import fill
from ...judges.judge import hits
from ...models.sampling import SampleBatch, SamplerOptions
from ...training.cache import Stage
from ...training.case import Case
from ...training.studio import LatentDataset

# Shares of sampling for which the noised image stands in. The more that is skipped, the more of it is kept.
SKIPPED = (0.5, 0.35, 0.2, 0.0)


def partners(case: Case, dataset: LatentDataset) -> Tensor:
    """The lightest image-to-image edit of each image in which the judge sees the replacement, not the concept."""
    studio, concept = case.studio, case.concept
    batch = SampleBatch.seeded(fill(dataset.templates, concept.replacement), studio.cache.seed, "override/partners")
    if case.settings.override.pairs == "unaligned":
        return studio.generate(batch, Stage("override/partners", "Generating partners"))
    found, waiting = dataset.latents.clone(), list(range(len(dataset)))
    for skipped in SKIPPED:
        edits = replace(batch, options=SamplerOptions(dataset.latents, skipped))[waiting]
        stage = Stage(f"override/partners/{skipped}", f"Editing toward the replacement, at {1 - skipped:.0%}")
        found[waiting] = latents = studio.generate(edits, stage)
        replaced = [not hit for hit in case.shows(latents)]
        if concept.replacement in concept.neighbours:  # the judge knows no other names
            arrived = hits(case.judge, studio.model, latents, concept.replacement)
            replaced = [gone and there for gone, there in zip(replaced, arrived, strict=True)]
        if not (waiting := [row for row, done in zip(waiting, replaced, strict=True) if not done]):
            break
    return found
