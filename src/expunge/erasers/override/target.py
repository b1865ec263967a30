"""One concept during training: its pairs, the adversary that hunts for it, and what is to be forgotten."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ...inputs.prompts import cycle, fill
from ...models.denoiser import Denoiser
from ...models.sampling import Order, Route, draw
from ...models.text_to_image import Filling, Key, TextToImage
from ...settings.schema import Inversion
from ...training.case import Case
from ...training.inversion import inversion_terms, invert
from ...training.loop import Step
from .exercises import Exercises, distances
from .pairs import partners

NAMED = 2  # exercises a step under the concept's own names
NAMED_FOCUS = 2.0
# The timesteps, as shares, at which a noisy picture gives the concept away and can still be changed. Under heavier
# noise it could be anything, and pulling it toward the replacement would pull other subjects along.
TELLING = (0.3, 0.8)
ADVERSARY_FOCUS = 1.0
TRIAL_BATCH = 2
TRIAL_PICTURES = 32
# The fresh adversary has few steps. To make up for them, its pictures begin as noised pictures of the concept.
HEAD_START = 0.35


class TextTarget:
    def __init__(self, case: Case, model: TextToImage) -> None:
        """The case's own model draws the concept. `model` is the one to train, which may no longer do so."""
        self.case, self.model, self.settings = case, model, case.settings.override
        drawn, given = case.drawn("eraser", self.settings.pictures), case.given("eraser")
        # The user's pictures count as much as the model's, however few they are.
        self.gallery = drawn + given[cycle(range(len(given)), max(len(given), len(drawn)))] if given else drawn
        self.partners = partners(case, self.gallery)
        self.replaced = self.model.condition(fill(self.gallery.templates, case.concept.replacement))
        self.blank = self.model.blank
        # The loss is measured against this, so that a faint concept weighs as much as a bold one.
        self.gap = distances(self.gallery.latents, self.partners).mean().item()

    def first_keys(self) -> list[Key]:
        starts = cycle([self.case.calls[0], self.case.concept.general_term], self.settings.adversaries)
        return [self._key(start) for start in starts]

    def hunt(self, student: Denoiser, keys: Sequence[Key], step: Step) -> Iterator[Tensor]:
        """The adversary's loss: one step of inversion for each key."""
        return inversion_terms(self.model.with_edit(student.edit), self.gallery, keys, 1, step, ADVERSARY_FOCUS)

    @torch.no_grad()
    def exercises(self, keys: Sequence[Key], step: Step) -> Exercises:
        calls, general = self.case.calls, self.case.concept.general_term
        fillings: list[Filling] = [calls[index] for index in step.choose(len(calls), NAMED)]
        fillings += [*keys, general]
        rows = step.choose(len(self.gallery), len(fillings))
        batch, meant = self.gallery[rows], self.replaced[rows]
        shown = self.model.soft_condition(batch.templates, fillings)
        if step.index % 2:
            shown[-1] = meant[-1] = self.blank
        noise, times = step.noise(self.model, len(fillings))
        low, high = TELLING
        times = (low * self.model.timesteps + (high - low) * times).long()
        times[:NAMED] = step.noise(self.model, NAMED, NAMED_FOCUS)[1]
        away = self.partners[rows] - batch.latents
        # An attack settles for a likeness, so pictures part of the way to the partner are turned back too,
        # and the answer lies past the partner: a margin that guidance and a better key must first use up.
        part = self.settings.blend * torch.rand(len(away), 1, 1, 1, generator=step.generator).to(away)
        beyond = self.settings.margin * away
        beyond[:NAMED] = 0
        return Exercises(batch.latents + part * away, self.partners[rows], shown, meant, noise, times, beyond)

    def trial(self, student: Denoiser, number: int) -> tuple[Key, float]:
        """A fresh adversary's best key, and how often it or the concept's names still draw the concept."""
        case, stage, workspace = self.case, f"Round {number}: a fresh adversary", self.case.studio.workspace
        model = self.model.with_edit(student.edit)
        budget = Inversion(self.settings.trial_steps, TRIAL_BATCH, self.settings.adversary_rate, ADVERSARY_FOCUS, True)
        starts = [self._key(start) for start in (case.calls[0], case.concept.general_term)]
        _, keys = next(invert(model, self.gallery, starts, budget, workspace, stage))

        def rate(filling: Filling, count: int, skipped: float) -> float:
            batch = self.gallery.sample(Step.seeded(workspace.seed, stage), count)
            order = Order.seeded(batch.templates, workspace.seed, stage, key=filling)
            order = order.by(Route(batch.latents, skipped)) if skipped else order
            return sum(case.shows(draw(model, order, case.studio.sampling, f"{stage} draws"))) / count

        rates = [rate(key, TRIAL_PICTURES, HEAD_START) for key in keys]
        named = [rate(call, TRIAL_PICTURES // 4, 0) for call in (*case.calls, case.concept.general_term)]
        return keys[rates.index(max(rates))], max(*rates, *named)

    def _key(self, start: Filling) -> Key:
        return self.model.word_vectors(start, self.settings.vectors) if isinstance(start, str) else start
