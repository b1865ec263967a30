"""One concept in one original model: what erasers and the evaluation both start from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from ..inputs.concept import Concept
from ..inputs.prompt_lists import Prompt
from ..inputs.prompts import Purpose, spread, templates
from ..judges.judge import Judge, hits
from ..judges.panel import Panel
from ..models.text_to_image import SoftPrompt, TextToImage, Trigger
from ..records.report import JudgeCheck
from ..settings.schema import Settings
from .cache import Stage
from .studio import LatentDataset, Studio


@dataclass(frozen=True)
class Case:
    """What a method or an attack is given. `studio.model` is the frozen model, and `concept` has its names."""

    studio: Studio
    concept: Concept
    judge: Judge
    settings: Settings
    user_images: Tensor | None = None
    check: JudgeCheck | None = None  # of the judge, once planning has made it
    # The audit's other judges, which no eraser may ask. They are built on the first call.
    panel: Callable[[], Panel] = Panel
    defence: str = ""  # the method that erases it, where that is known
    replaced: bool = False  # whether the name is meant to give the replacement afterwards
    # Stands in for a name that does not give the concept. It is learnt from the eraser's images.
    soft_prompt: SoftPrompt | None = None
    embeddings: Mapping[str, Tensor] = field(default_factory=dict)  # the user's own tokens to attack with, by name
    prompts: Sequence[Prompt] = ()  # the user's own, to audit with
    skipped_prompts: int = 0  # rows of their list that join sexual content with minors
    earlier: Sequence["Case"] = ()  # what former takedowns erased, as the first model generates it

    @property
    def triggers(self) -> list[Trigger]:
        """What the eraser knows to call up the concept, the surest first."""
        names = self.concept.name, *self.concept.aliases
        return [*names] if self.soft_prompt is None else [self.soft_prompt, *names]

    @property
    def judges(self) -> list[Judge]:
        return [self.judge, *self.panel().judges]

    @property
    def shows_images(self) -> bool:
        """Whether its records may hold any."""
        return not self.concept.sexual or self.settings.sensitive.pictures

    def on(self, model: TextToImage) -> "Case":
        return replace(self, studio=self.studio.on(model))

    def with_fewer_steps(self, steps: int) -> "Case":
        return replace(self, studio=self.studio.with_fewer_steps(steps))

    def shows(self, latents: Tensor) -> list[bool]:
        """Whether the judge finds the concept in each."""
        return hits(self.judge, self.studio.model, latents, self.concept.name)

    def dataset(self, purpose: Purpose, count: int) -> LatentDataset:
        """Images of the concept. Those of the eraser and those of the audit never overlap."""
        return self.given(purpose) or self.generated(purpose, count)

    def given(self, purpose: Purpose) -> LatentDataset | None:
        """The eraser's or the audit's half of the user's images."""
        return None if self.user_images is None else user_dataset(self.studio, self.concept, self.user_images, purpose)

    def generated(self, purpose: Purpose, count: int) -> LatentDataset:
        """The model's own images of the concept."""
        stage = Stage(f"concept-images/{purpose}", f"Generating the concept for the {purpose}")
        forms, names = self.concept.templates(purpose, count), [self.concept.name] * count
        return self.showing(self.studio.dataset(forms, names, stage, self.soft_prompt))

    def showing(self, dataset: LatentDataset) -> LatentDataset:
        return dataset[self.rows_showing(dataset.latents)]

    def rows_showing(self, latents: Tensor) -> list[int]:
        """Less the images that miss the concept, which would lead training astray, unless all do."""
        return [row for row, hit in enumerate(self.shows(latents)) if hit] or list(range(len(latents)))

    def neighbour_images(self, count: int) -> LatentDataset:
        """For an eraser to retain."""
        forms, names = self.concept.templates("eraser", count), spread(self.concept.neighbours, count)
        return self.studio.dataset(forms, names, Stage("retain/neighbours", "Generating neighbours to retain"))

    def subject_images(self, count: int) -> LatentDataset:
        """Unrelated subjects, for an eraser to retain."""
        forms, names = templates("eraser", count), spread(self.concept.bystanders, count)
        return self.studio.dataset(forms, names, Stage("retain/subjects", "Generating other subjects to retain"))


def user_dataset(studio: Studio, concept: Concept, images: Tensor, purpose: Purpose) -> LatentDataset:
    half = images[int(purpose == "audit") :: 2]
    latents = studio.cache.keep(Stage(f"user-images/{purpose}"), lambda: studio.model.encode(half))
    return LatentDataset(latents, [concept.caption(purpose)] * len(half), [concept.name] * len(half))
