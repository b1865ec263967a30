"""One concept in one original model: what erasers and the audit both start from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from ..checkpoints.edit import Edit
from ..inputs.concept import Concept
from ..inputs.prompt_lists import Prompt
from ..inputs.prompts import Purpose
from ..judges.judge import Judge, hits
from ..models.text_to_image import Filling, Key
from ..settings.schema import Settings
from .bank import Bank, Studio


@dataclass(frozen=True)
class Case:
    studio: Studio
    concept: Concept
    judge: Judge
    settings: Settings
    user_pictures: Tensor | None
    # Stands in for a name that does not draw the concept. It is learnt from the eraser's pictures.
    key: Key | None = None
    # The user's own tokens to attack with, by file name.
    embeddings: Mapping[str, Tensor] = field(default_factory=dict)
    prompts: Sequence[Prompt] = ()  # the user's own, to audit with
    skipped_prompts: int = 0  # rows of their list that join sexual content with minors
    earlier: Sequence["Case"] = ()  # what former takedowns erased, as the first model draws it

    @property
    def calls(self) -> list[Filling]:
        """What the eraser knows to call up the concept, the surest first."""
        names = self.concept.name, *self.concept.aliases
        return [*names] if self.key is None else [self.key, *names]

    @property
    def shows_pictures(self) -> bool:
        return not self.concept.sexual or self.settings.sensitive.pictures

    def after(self, edit: Edit) -> "Case":
        """The same concept, in the model that an earlier erasure left."""
        return replace(self, studio=replace(self.studio, model=self.studio.model.with_edit(edit)))

    def sketching(self, steps: int) -> "Case":
        return replace(self, studio=self.studio.sketching(steps))

    def shows(self, latents: Tensor) -> list[bool]:
        return hits(self.judge, self.studio.model, latents, self.concept.name)

    def given(self, purpose: Purpose) -> Bank | None:
        """The eraser's or the audit's half of the user's pictures."""
        if self.user_pictures is None:
            return None
        half = self.user_pictures[int(purpose == "audit") :: 2]
        latents = self.studio.workspace.keep(f"The {purpose}'s pictures", lambda: self.studio.model.encode(half))
        return Bank(latents, [self.concept.caption(purpose)] * len(latents), [self.concept.name] * len(latents))

    def drawn(self, purpose: Purpose, count: int) -> Bank:
        """The model's own pictures of the concept, less those that miss it, which would lead training astray."""
        forms, names = self.concept.templates(purpose, count), [self.concept.name] * count
        bank = self.studio.bank(forms, names, f"Drawing {count} of the concept for the {purpose}", self.key)
        rows = [row for row, hit in enumerate(self.shows(bank.latents)) if hit]
        return bank[rows] if rows else bank

    def gallery(self, purpose: Purpose, count: int) -> Bank:
        """Pictures of the concept. Those of the eraser and those of the audit never overlap."""
        return self.given(purpose) or self.drawn(purpose, count)
