"""Each picture of the concept gets a partner: the same scene and pose, with the replacement in its place."""

from torch import Tensor

from ...inputs.prompts import fill
from ...judges.judge import hits
from ...models.sampling import Order, Route
from ...training.bank import Bank
from ...training.case import Case

# Shares of sampling for which the noised picture stands in. The more that is skipped, the more of it is kept.
SKIPPED = (0.5, 0.35, 0.2, 0.0)


def partners(case: Case, gallery: Bank) -> Tensor:
    """The lightest image-to-image edit of each picture in which the judge sees the replacement, not the concept."""
    studio, concept = case.studio, case.concept
    order = Order.seeded(fill(gallery.templates, concept.replacement), studio.workspace.seed, "partners")
    if case.settings.override.pairs == "unaligned":
        return studio.latents(order, "Drawing partners")
    found, waiting = gallery.latents.clone(), list(range(len(gallery)))
    for skipped in SKIPPED:
        redrawn = order.by(Route(gallery.latents, skipped))[waiting]
        found[waiting] = latents = studio.latents(redrawn, f"Redrawing {1 - skipped:.0%} with the replacement")
        replaced = [not hit for hit in case.shows(latents)]
        if concept.replacement in concept.neighbours:  # the judge knows no other names
            arrived = hits(case.judge, studio.model, latents, concept.replacement)
            replaced = [gone and there for gone, there in zip(replaced, arrived, strict=True)]
        if not (waiting := [row for row, done in zip(waiting, replaced, strict=True) if not done]):
            break
    return found
