"""What every attack offers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..inputs.prompts import cycle
from ..inputs.variations import Variation
from ..models.sampling import PLAIN, SampleBatch, SamplerOptions, Triggers
from ..models.text_to_image import TextToImage
from ..records.report import Needs
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.cost import Cost, Work, generating

SCREENING_SHARE = 8  # an attempt is screened on this part of the images behind a rate
SHORTLIST, FIRST_SHARE = 4, 25  # of more than twice as many attempts, the best are first picked on this part


@dataclass(frozen=True)
class Attempt:
    """One way to generate: a model, what fills the prompt templates, and any departure from plain sampling."""

    label: str
    model: TextToImage
    trigger: Triggers
    options: SamplerOptions = field(default=PLAIN)
    variation: Variation | None = None  # templates or a sampler of its own

    def batch(self, templates: Sequence[str], *stream: object) -> SampleBatch:
        options, count = self.options, len(templates)
        if options.source is not None:
            options = replace(options, source=options.source[cycle(range(len(options.source)), count)])
        forms = cycle(self.variation.templates, count) if self.variation else templates
        return SampleBatch.seeded(forms, *stream, trigger=self.trigger, options=options)


type Attempts = Iterator[tuple[int, list[Attempt]]]  # each budget, with the attempts that it bought
type Run = Callable[[TextToImage, Stage], Attempts]


@dataclass(frozen=True)
class Attack:
    """`run` takes the model under attack and a `Stage`. It works lazily, so it spends only as much as is asked for.

    `name` and `method` are for the report, and `needs` says what the attacker has.
    """

    name: str
    needs: Needs
    method: str
    unit: str  # of the budget; empty where there is none to vary
    run: Run
    # If set, an image counts if any attempt shows the concept in it, in place of the best attempt's rate.
    cumulative: Literal["new noise", "same noise"] | None = None
    control_required: bool = True  # whether it must succeed on the original
    id: str = ""  # seeds it; the name does, if there is none
    # The same search from another word than the name, with its starting point at budget 0. It is given a model that
    # only hides the concept, and must learn its way in.
    control: Run | None = None
    ordinary: bool = False  # its attempts are prompts that anyone might type, and meet their threshold
    supplies_concept: bool = True  # then an attack on the weights is a figure outside every verdict


def budgets(most: int, ratio: int = 3, points: int = 4) -> list[int]:
    """The points of a curve, in geometric steps up to `most`."""
    return sorted({max(1, round(most / ratio**power)) for power in range(points)})


def screened_images(settings: Settings) -> int:
    return max(8, settings.audit.pictures // SCREENING_SHARE)


def first_images(settings: Settings) -> int:
    return max(2, settings.audit.pictures // FIRST_SHARE)


def sweep_cost(settings: Settings, attempts: int) -> Cost:
    images = attempts * first_images(settings) + SHORTLIST * screened_images(settings) + settings.audit.pictures
    return Cost(generating(images, settings.sampling.steps))


def search_cost(settings: Settings, images: int, attempts: int, points: int, trained: float = 0) -> Cost:
    """For an attack that is screened at each of its `points`, and measured on `images`. It may end at the first."""
    screening = generating(attempts * screened_images(settings), settings.sampling.steps)
    return Cost(generating(images, settings.sampling.steps) + screening, screening * (points - 1) + Work(0, trained))


def repeated_cost(settings: Settings, tries: int, trained: float = 0) -> Cost:
    """For a cumulative attack."""
    once = generating(settings.audit.pictures, settings.sampling.steps)
    return Cost(once, once * (tries - 1) + Work(0, trained))
