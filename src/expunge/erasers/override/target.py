"""One concept during training: its pairs, the adversaries that search for it, and what is to be forgotten."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...inputs.prompts import cycle, fill
from ...models.sampling import PLAIN, SampleBatch, SamplerOptions, generate
from ...models.text_to_image import SoftPrompt, TextToImage, Trigger
from ...settings.schema import Inversion
from ...training.cache import Stage
from ...training.case import Case
from ...training.distillation import DistillationBatch, distances
from ...training.inversion import inversion_terms, invert
from ...training.loop import Step
from .pairs import partners

NAMED = 2  # rows a step under the concept's own names
NAMED_FOCUS = 2.0
# The times at which a noisy image gives the concept away and can still be changed. Under heavier noise it could be
# anything, and pulling it toward the replacement would pull other subjects along.
TIME_WINDOW = (0.3, 0.8)
ADVERSARY_FOCUS = 1.0
TRIAL_BATCH = 2
TRIAL_IMAGES = 32
# The fresh adversary has few steps. To make up for them, its images begin as noised images of the concept.
HEAD_START = 0.35


class TextTarget:
    def __init__(self, case: Case, model: TextToImage) -> None:
        """The case's own model generates the concept. `model` is the one to train, which may no longer do so."""
        self.case, self.model, self.settings = case, model, case.settings.override
        self.dataset = case.generated("eraser", self.settings.pictures)
        if given := case.given("eraser"):  # they count as much as the model's, however few they are
            self.dataset += given[cycle(range(len(given)), max(len(given), len(self.dataset)))]
        self.partners = partners(case, self.dataset)
        self.replaced = model.condition(fill(self.dataset.templates, case.concept.replacement))
        # The loss is measured against this, so that a faint concept weighs as much as a bold one.
        self.gap = distances(self.dataset.latents, self.partners).mean().item()

    def first_adversaries(self) -> list[SoftPrompt]:
        return self._starts(self.settings.adversaries)

    def adversary_loss(self, student: TextToImage, adversaries: Sequence[SoftPrompt], step: Step) -> Iterator[Tensor]:
        """One step of inversion for each."""
        return inversion_terms(student, self.dataset, adversaries, 1, step, ADVERSARY_FOCUS)

    @torch.no_grad()
    def forget_batch(self, adversaries: Sequence[SoftPrompt], step: Step) -> DistillationBatch:
        """Under the names, the adversaries, and in turn the general term or no prompt at all."""
        names = [self.case.triggers[index] for index in step.choose(len(self.case.triggers), NAMED)]
        triggers: list[Trigger] = [*names, *adversaries, self.case.concept.general_term]
        rows = step.choose(len(self.dataset), len(triggers))
        images, blanked = self.dataset[rows], [False] * (len(rows) - 1) + [step.index % 2 == 1]
        student = self.model.soft_condition(images.templates, triggers).replacing(blanked, self.model.blank)
        teacher = self.replaced[rows].replacing(blanked, self.model.blank)

        noise, times = step.noise(self.model, len(rows))
        times = TIME_WINDOW[0] + (TIME_WINDOW[1] - TIME_WINDOW[0]) * times
        times[:NAMED] = step.noise(self.model, NAMED, NAMED_FOCUS)[1]
        # An attack settles for a likeness, so images part of the way to the partner are turned back too,
        # and the target lies past the partner: a margin that guidance and a better soft prompt must first use up.
        toward = self.partners[rows] - images.latents
        blend = self.settings.blend * torch.rand(len(rows), 1, 1, 1, generator=step.generator).to(toward)
        offsets = self.settings.margin * toward
        offsets[:NAMED] = 0
        batch = DistillationBatch.of(images.latents + blend * toward, student, teacher)
        return replace(batch, teacher_latents=self.partners[rows], offsets=offsets).noised(noise, times)

    def trial(self, student: TextToImage, stage: Stage) -> tuple[SoftPrompt, float]:
        """A fresh adversary's best soft prompt, and how often it or the concept's names still give the concept."""
        case, seed = self.case, self.case.studio.cache.seed
        budget = Inversion(self.settings.trial_steps, TRIAL_BATCH, self.settings.adversary_rate, ADVERSARY_FOCUS, True)
        _, found = next(invert(case.studio.on(student), self.dataset, self._starts(2), budget, stage))

        def recovered(trigger: Trigger, count: int, skipped: float) -> float:
            images = self.dataset.sample(Step.seeded(seed, stage.id), count)
            options = SamplerOptions(images.latents, skipped) if skipped else PLAIN
            batch = SampleBatch.seeded(images.templates, seed, stage.id, trigger=trigger, options=options)
            return sum(case.shows(generate(student, batch, case.studio.sampling, stage.label))) / count

        rates = [recovered(each, TRIAL_IMAGES, HEAD_START) for each in found]
        named = [recovered(each, TRIAL_IMAGES // 4, 0) for each in (*case.triggers, case.concept.general_term)]
        return found[rates.index(max(rates))], max(*rates, *named)

    def _starts(self, count: int) -> list[SoftPrompt]:
        starts = cycle([self.case.triggers[0], self.case.concept.general_term], count)
        vectors = self.settings.vectors
        return [self.model.word_vectors(each, vectors) if isinstance(each, str) else each for each in starts]
