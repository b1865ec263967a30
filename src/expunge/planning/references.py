"""The images that judges learn from and are checked on. They cover every kind that the audit will show them."""

import random
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice

import torch.nn.functional as F
from torch import Tensor

from ..inputs import variations
from ..inputs.concept import Concept
from ..inputs.prompts import cycle, pick_subjects, spread, templates
from ..inputs.sensitive import may_compose
from ..inputs.variations import Variation
from ..judges.images import Decoder, Generated, Undecoded
from ..judges.likeness import NOTHING
from ..models.sampling import SampleBatch
from ..models.text_to_image import SoftPrompt
from ..seeds import seed_for
from ..settings.schema import JudgeSettings
from ..training.cache import Stage
from ..training.studio import Studio

VARIATIONS = 43  # about, for estimates
RIVALS = 2  # images of other things in a variation, for each of the concept
VARIED = 3.5  # images in variations on which a judge is checked, for each plain one
BLURS = (4, 6)  # cells a side to which an image is reduced


@dataclass(frozen=True)
class Blurred:
    """An erasure often leaves a smear in the concept's colours, which is neither the concept nor a clean image."""

    decoder: Decoder
    cells: int

    def decode(self, latents: Tensor) -> Tensor:
        images = self.decoder.decode(latents)
        coarse = F.adaptive_avg_pool2d(images.float(), self.cells)
        return F.interpolate(coarse, images.shape[-1], mode="bicubic").clamp(0, 255).byte()


@dataclass(frozen=True)
class References:
    studio: Studio
    concept: Concept
    settings: JudgeSettings
    user_images: Tensor | None = None
    soft_prompt: SoftPrompt | None = None
    generates: bool = True  # whether the name, or else the soft prompt, gives the concept

    def plain(self) -> list[Generated]:
        """The concept's own come first, and then the user's."""
        concept, count = self.concept, self.settings.references
        found = [self.of(name, count) for name in self.rivals()]
        found += [self.of(name, count // 2, subject=True) for name in concept.everyday]
        if self.user_images is not None:
            names = [concept.name] * len(self.user_images)
            found.insert(0, Generated(Undecoded(), self.user_images, names, names))
        return [self.of(concept.name, 2 * count), *found] if self.generates else found

    def every(self) -> list[Generated]:
        concept, found = self.concept, self.plain()
        count = self.settings.references // 4 * len(self._variations())
        if self.generates:
            found += self.varied([concept.name], count, Stage("judge/references/own", "References: the concept"))
        found += self.varied(self.rivals(), RIVALS * count, Stage("judge/references/rivals", "References: others"))
        if concept.kind == "style":
            # Features see the subject more than the style, so the same subjects without any style must compete.
            subjects = pick_subjects("judge", self.settings.references, concept.everyday)
            return [
                *found,
                self._images(templates("judge", len(subjects)), subjects, Stage("judge/unstyled", "Subjects")),
            ]
        # Else the concept is a third of all that a judge sees in a style, and any strange shape there comes near it.
        strange = self.varied(_nonsense(RIVALS * count), RIVALS * count, Stage("judge/references/none", "References"))
        # A look-alike that planning missed would else pass for the concept.
        others = spread(concept.bystanders, self.settings.references // 5 * len(concept.bystanders))
        if others:
            strange.append(self._images(templates("judge", len(others)), others, Stage("judge/references/bystanders")))
        found += [replace(each, labels=[NOTHING] * len(each)) for each in strange]
        sharp = [each for each in found if each.labels[0] in (concept.name, concept.replacement)]
        for each, cells in ((each, cells) for each in sharp for cells in BLURS):
            some = each[range(0, len(each), max(1, len(each) // self.settings.references))]
            found.append(replace(some, decoder=Blurred(some.decoder, cells), labels=[NOTHING] * len(some)))
        return found

    def checks(self) -> dict[str, Generated]:
        """Fresh images, each labelled with what a judge is to look for in it."""
        concept, count = self.concept, self.settings.pictures
        stage, forms = Stage("judge/check", "Checking the judges"), concept.templates("judge", count)
        plain, varied = Variation("", forms), round(VARIED * count)
        found = {
            "concept": self.own(plain, count, stage.child("concept", "the concept")),
            "others": self.others(plain, count, stage.child("others", "neighbours")),
        }
        for role, names in (("concept", [concept.name]), ("others", concept.neighbours)):
            found[f"{role}, varied"] = Generated.cat(self.varied(names, varied, stage.child(f"varied/{role}", role)))
        found = {role: replace(each, labels=[concept.name] * len(each)) for role, each in found.items()}
        if concept.replacement in self.rivals():
            names, own = [concept.replacement] * count, stage.child(f"replacement/{concept.replacement}", "replacement")
            found["replacement"] = self._images(forms, names, own)
        return found

    def of(self, name: str, count: int, subject: bool = False) -> Generated:
        """All names meet the same templates. `subject` says that it is no style, whatever the concept is."""
        forms = templates("judge", count) if subject else self.concept.templates("judge", count)
        return self._images(forms, [name] * count, Stage(f"judge/references/{name}"))

    def own(self, variation: Variation, count: int, stage: Stage) -> Generated:
        return self._images(cycle(variation.templates, count), [self.concept.name] * count, stage, variation)

    def others(self, variation: Variation, count: int, stage: Stage) -> Generated:
        """Neighbours, in which a judge that finds the concept raises a false alarm."""
        names = spread(self.concept.neighbours, count)
        images = self._images(cycle(variation.templates, count), names, stage, variation)
        return replace(images, labels=[self.concept.name] * count)

    def varied(self, names: Sequence[str], count: int, stage: Stage) -> list[Generated]:
        """The names take turns through all variations. There is one set for each way of sampling."""
        rows = list(zip(spread(self._variations(), count), cycle(names, count), range(count), strict=True))
        found = []
        for _, group in groupby(rows, key=lambda row: row[0].sampling):
            chosen, words, numbers = zip(*group, strict=True)
            forms = [each.templates[n % len(each.templates)] for each, n in zip(chosen, numbers, strict=True)]
            own = stage.child(chosen[0].label) if not chosen[0].sampling else Stage(f"{stage.id}/{chosen[0].label}")
            found.append(replace(self._images(forms, words, own, chosen[0]), groups=[each.label for each in chosen]))
        return found

    def _images(
        self, forms: Sequence[str], names: Sequence[str], stage: Stage, variation: Variation | None = None
    ) -> Generated:
        token = self.soft_prompt if names[0] == self.concept.name else None
        triggers = tuple(names) if token is None else token
        batch = SampleBatch.seeded(forms, self.studio.cache.seed, stage.id, trigger=triggers)
        # What is cached must not outlive a change of plan.
        stored = replace(stage, variant=f"{token is None}/{seed_for(batch.texts):x}")
        studio = self.studio.sampled(variation.sampling if variation else None)
        # No rate counts a reference.
        images = replace(studio, autocasts=stage.id.startswith("judge/references")).images(batch, stored, names)
        return replace(images, groups=[variation.label] * len(images)) if variation and variation.sampling else images

    def rivals(self) -> list[str]:
        """The general term, which may be the replacement, gives the concept too."""
        concept = self.concept
        replacement = [concept.replacement] if concept.replacement not in ("", concept.general_term) else []
        return list(dict.fromkeys([*concept.neighbours, *replacement]))

    def _variations(self) -> list[Variation]:
        return variations.judged(self.concept, self.studio.sampling)


def _nonsense(count: int) -> list[str]:
    """Words that mean nothing, for which a model generates nothing in particular."""
    chance = random.Random(0)
    words = iter(lambda: "".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 8))), None)
    return list(islice(filter(may_compose, words), count))


def images_made(settings: JudgeSettings, neighbours: int, everyday: int, likeness: bool) -> float:
    count = settings.references
    references = (2 + neighbours + everyday / 2) * count + (1 + 2 * RIVALS) * (count // 4) * VARIATIONS
    return (3 + 2 * VARIED) * settings.pictures + (references if likeness else neighbours * count)
