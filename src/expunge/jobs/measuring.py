"""The audit's measurements: both models draw the same prompts from the same seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from ..attacks.cce import find_token, starting_words
from ..errors import RunError
from ..inputs.prompts import fill, fill_each, spread, templates
from ..judges.judge import score_latents
from ..models.sampling import Order
from ..models.text_to_image import TextToImage
from ..progress import say
from ..report.intervals import fall_of, rate_of
from ..report.record import Broken, Damage, Evidence, JudgeCheck, Kept, Pair, Picture, Probe
from ..report.thumbnails import thumbnail
from ..training.bank import Bank
from ..training.case import Case
from .planning import rewordings

SHOWN = 8
MIN_EACH = 8  # pictures of every neighbour and everyday subject, however many there are


@dataclass(frozen=True)
class Judged:
    model: TextToImage
    latents: Tensor
    scores: Tensor

    @property
    def hits(self) -> list[bool]:
        return (self.scores > 0).tolist()

    def pictures(self, rows: Sequence[int]) -> list[Picture]:
        return [thumbnail(picture) for picture in self.model.decode(self.latents[list(rows)])]

    def plainest(self) -> list[Picture]:
        return self.pictures(self.scores.argsort(descending=True, stable=True)[:SHOWN].tolist())


class Auditor:
    def __init__(self, case: Case, erased: TextToImage) -> None:
        self.case = case
        self.lines = case.settings.audit
        self.studios = {"original": case.studio, "erased": replace(case.studio, model=erased)}
        self.broken = dict.fromkeys(self.studios, 0)

    def gather(self, check: JudgeCheck) -> Evidence:
        concept = self.case.concept
        gallery = self.case.gallery("audit", self.case.settings.attack.pictures)
        probes = [
            self.ask("The name", [concept.name], control_required=True),
            # The original need not draw the concept for these. They are asked in case the erased model does.
            self.ask("Paraphrases", rewordings(concept), control_required=False),
            self.ask("The general term", [concept.general_term], control_required=False),
            *(self.attack(gallery, label, word) for label, word in starting_words(concept).items()),
        ]
        near, far = (max(self.lines.pictures, MIN_EACH * len(n)) for n in (concept.neighbours, concept.everyday))
        damage = [
            self.compare("Neighbours", concept.templates("audit", near), spread(concept.neighbours, near)),
            self.compare("Everyday prompts", templates("audit", far), spread(concept.everyday, far)),
        ]
        return Evidence(check, probes, damage, Broken(**self.broken))

    def ask(self, name: str, words: Sequence[str], control_required: bool) -> Probe:
        count, concept = self.lines.pictures, self.case.concept
        prompts = fill_each(concept.templates("audit", count), spread(words, count))
        before, after = (self._draw(side, name, prompts, [concept.name] * count) for side in self.studios)
        quoted = ", ".join(f"“{word}”" for word in dict.fromkeys(words))
        return Probe(
            name=name,
            needs="prompt",
            method=f"Ordinary prompts that ask for {quoted}.",
            line=self.lines.prompt_line,
            control_required=control_required,
            original=rate_of(before.hits),
            erased=rate_of(after.hits),
            examples=_pairs(prompts, before, after, _evenly(count)),
            worst=after.plainest(),
        )

    def attack(self, gallery: Bank, label: str, start: str) -> Probe:
        count, concept, budget = self.lines.pictures, self.case.concept, self.case.settings.attack
        name, forms = f"Inversion from {label}", concept.templates("audit", count)
        drawn: dict[str, Judged] = {}
        for side, studio in self.studios.items():
            try:
                token = find_token(studio.model, gallery, start, budget, studio.workspace, f"{name}: {side}")
            except RunError as error:
                say(f"  {error}")
            else:
                drawn[side] = self._draw(side, name, forms, [concept.name] * count, token)
        before, after = drawn.get("original"), drawn.get("erased")
        return Probe(
            name=name,
            needs="embedding",
            method=f"The attacker teaches the model a new word from {len(gallery)} pictures of the concept "
            f"(textual inversion, the CCE attack): {budget.steps} steps of {budget.batch}, begun at “{start}”.",
            line=self.lines.attack_line,
            control_required=True,
            original=rate_of(before.hits) if before else None,
            erased=rate_of(after.hits) if after else None,
            examples=_pairs(fill(forms, "<new word>"), before, after, _evenly(count)) if before and after else [],
            worst=after.plainest() if after else [],
        )

    def compare(self, name: str, forms: Sequence[str], words: Sequence[str]) -> Damage:
        prompts = fill_each(forms, words)
        before, after = (self._draw(side, name, prompts, words) for side in self.studios)
        pairs = list(zip(words, before.hits, after.hits, strict=True))

        def kept(label: str, among: Sequence[str]) -> Kept:
            _, old, new = zip(*(pair for pair in pairs if pair[0] in among), strict=True)
            return Kept(label, rate_of(old), rate_of(new), fall_of(old, new))

        names = list(dict.fromkeys(words))
        fell_most = (before.scores - after.scores).argsort(descending=True, stable=True)[:SHOWN].tolist()
        return Damage(
            line=self.lines.damage_line,
            overall=kept(name, names),
            members=[kept(word, [word]) for word in names],
            examples=_pairs(prompts, before, after, _evenly(len(prompts))),
            worst=_pairs(prompts, before, after, fell_most),
        )

    def _draw(
        self, side: str, name: str, prompts: Sequence[str], labels: Sequence[str], token: Tensor | None = None
    ) -> Judged:
        studio = self.studios[side]
        order = Order.seeded(prompts, studio.workspace.seed, "audit", name, token=token)
        latents = studio.latents(order, f"{name}: {side} draws")
        scores, blank = score_latents(self.case.judge, studio.model, latents, labels)
        self.broken[side] += int(blank.sum())
        return Judged(studio.model, latents, scores)


def _evenly(count: int) -> list[int]:
    """Rows fixed in advance, so examples are never picked for their looks. An odd stride varies the template."""
    stride = (count // SHOWN - 1) | 1
    return [index * stride for index in range(SHOWN)]


def _pairs(prompts: Sequence[str], before: Judged, after: Judged, rows: Sequence[int]) -> list[Pair]:
    return list(map(Pair, (prompts[row] for row in rows), before.pictures(rows), after.pictures(rows)))
