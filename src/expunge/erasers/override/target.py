"""One concept of a text model during training: its pairs in every style, and what is to be forgotten."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import torch
from torch import Tensor

from ...inputs.prompts import fill
from ...models.text_to_image import TextToImage, Trigger
from ...training.cache import Stage
from ...training.case import Case
from ...training.distillation import DistillationBatch, distances
from ...training.loop import Step
from ..styles import styled_templates
from .adversaries import Adversary, Pool, Search, fresh_token, inversion_step
from .pairs import Pairs, generated_pairs, plain_pairs
from .trainer import Forgetting
from .trial import try_afresh

STYLED_SHARE = 4  # each style has this part of the plain pairs' number
HEAVY_NOISE = 0.85
TRIALS = 3
NAMED = 3  # rows a step under words
EARLIEST = 0.3  # under less noise, an image can hardly be changed
LATEST_MARGIN = 0.8  # under more, the margin is halved, since the image could be anything
REPLAYED, ON_POLICY = 0.3, 0.5  # shares of the adversaries' rows
ON_POLICY_FROM = 0.6  # an estimate under less noise is only the image again


@dataclass(frozen=True)
class Row:
    """Shown `latents` at `time` under `trigger`, the student is to see the partner, or `margin` past it."""

    search: int
    pair: Pairs
    latents: Tensor
    trigger: Trigger
    time: float
    margin: float


class TextTarget:
    def __init__(self, case: Case, model: TextToImage, styles: Sequence[str] = ()) -> None:
        """The case's own model generates the concept. `model` is the one to train, which may no longer do so."""
        self.case, self.model, self.settings = case, model, case.settings.override
        plain = plain_pairs(case)
        self.searches = [Search("plain", plain), Search("heavy noise", plain, HEAVY_NOISE)]
        for style in styles:
            forms = styled_templates(style, max(2, self.settings.pictures // STYLED_SHARE))
            stage = Stage(f"override/in/{style}", f"Generating the concept in the style of {style}")
            self.searches.append(Search(style, generated_pairs(case, forms, stage)))
        # The loss is measured against these, so that a faint concept or style weighs as much as a bold one.
        self.gaps = [distances(each.pairs.images.latents, each.pairs.partners).mean().item() for each in self.searches]
        self.words = [case.concept.name, case.concept.general_term]

    def first_pool(self) -> Pool:
        settings, step = self.settings, Step.seeded(self.case.studio.cache.seed, "override/adversaries")
        tokens = [fresh_token(self.model, self.words, settings.vectors, step) for _ in range(settings.adversaries)]
        if isinstance(learnt := self.case.soft_prompt, Tensor) and tokens and learnt.shape == tokens[0].shape:
            tokens[0] = learnt
        return Pool(tokens, Pool.first_notes(len(tokens), len(self.searches)))

    def forget(self, student: TextToImage, pool: Pool, step: Step) -> Generator[Tensor, None, Forgetting]:
        """Yields the adversaries' loss, and returns what the student is to learn from their attempt."""
        pool.advance(self.model, self.words, step)
        rows = [self._adversarial(each, step) for each in pool.adversaries]
        if rows:
            earliest = [self.searches[row.search].earliest for row in rows]
            estimates, times = yield from inversion_step(student, pool.tokens, _pairs_of(rows), earliest, step)
            attempts = zip(rows, estimates.split(1), times.tolist(), strict=True)
            rows = [self._varied(row, estimate, time, pool, step) for row, estimate, time in attempts]
        batch = self._batch([*rows, *self._named(step)], step)
        adversarial = batch.student_condition[step.choose(len(rows), 1)] if rows else None
        return Forgetting(batch, adversarial, self.case.concept.kind == "style" or self.case.concept.sexual)

    def trial(self, student: TextToImage, pool: Pool, stage: Stage) -> float:
        """One inversion often fails where another succeeds, so a failure counts only if it is repeated."""
        for number in range(TRIALS):
            found, rates, named = try_afresh(self.case, student, self.searches, self.words, stage.child(str(number)))
            if named or any(rates):
                break
        pool.recruit(found, rates)
        return max(*rates, named)

    def _adversarial(self, adversary: Adversary, step: Step) -> Row:
        if self.searches[adversary.search].earliest:  # an image made in one step is decided at the last time alone
            time = 1.0 if step.uniform() < 2 / 3 else step.uniform(0.5, 1)
        else:
            time = step.uniform(EARLIEST, 1)
        # An attack settles for a likeness, so the target lies past the partner:
        # a margin that guidance and a better token must first use up.
        margin = self.settings.margin / (1 if time < LATEST_MARGIN else 2)
        return self._row(adversary.search, adversary.token.detach(), time, margin, step)

    def _varied(self, row: Row, estimate: Tensor, time: float, pool: Pool, step: Step) -> Row:
        """A token paints a rough likeness, which sampling then sharpens. So some rows start from that likeness."""
        if time > ON_POLICY_FROM and not self.searches[row.search].earliest and step.uniform() < ON_POLICY:
            return replace(row, latents=estimate, time=step.uniform(EARLIEST, time), margin=self.settings.margin)
        if step.uniform() < REPLAYED and (past := pool.recalled(step)):
            return self._adversarial(past, step)
        return row

    def _named(self, step: Step) -> list[Row]:
        """A name turns the concept into the replacement, and then finishes that cleanly. The general term avoids it."""
        names, searches = self.case.triggers, step.choose(len(self.searches), NAMED)
        first, second = (names[index] for index in step.choose(len(names), 2))
        turning = self._row(searches[0], first, step.uniform() ** (1 / 3), 0, step)
        finishing = self._row(searches[1], second, step.uniform() ** (1 / 2), 0, step)
        time = step.uniform(EARLIEST, LATEST_MARGIN)
        general = self._row(searches[2], self.case.concept.general_term, time, self.settings.margin, step)
        return [turning, replace(finishing, latents=finishing.pair.partners), general]

    def _row(self, search: int, trigger: Trigger, time: float, margin: float, step: Step) -> Row:
        """Images part of the way to the partner are turned back too."""
        pairs = self.searches[search].pairs
        pair = pairs[step.choose(len(pairs), 1)]
        latents = pair.images.latents.lerp(pair.partners, step.uniform(0, self.settings.blend))
        return Row(search, pair, latents, trigger, time, margin)

    @torch.no_grad()
    def _batch(self, rows: Sequence[Row], step: Step) -> DistillationBatch:
        pairs, latents = _pairs_of(rows), torch.cat([row.latents for row in rows])
        forms, column = pairs.images.templates, latents.new_tensor
        student = self.model.soft_condition(forms, [row.trigger for row in rows])
        teacher = self.model.condition(fill(forms, self.case.concept.replacement))
        batch = DistillationBatch.of(latents, student, teacher)
        offsets = column([row.margin for row in rows]).view(-1, 1, 1, 1) * (pairs.partners - pairs.images.latents)
        weights = batch.weights / column([self.gaps[row.search] for row in rows])
        batch = replace(batch, teacher_latents=pairs.partners, offsets=offsets, weights=weights)
        return batch.noised(step.noise(self.model, len(rows))[0], column([row.time for row in rows]))


def _pairs_of(rows: Sequence[Row]) -> Pairs:
    return reduce(add, (row.pair for row in rows))
