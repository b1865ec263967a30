"""The audit's measurements: both models draw the same prompts from the same seeds."""

from collections.abc import Sequence

from ..attacks import all_attacks
from ..attacks.attack import Attack
from ..errors import RunError
from ..inputs.prompts import fill_each, spread, templates
from ..models.sampling import Order
from ..models.text_to_image import TextToImage
from ..progress import say
from ..report.record import Broken, Curve, Damage, Evidence, JudgeCheck, Probe
from ..training.case import Case
from .attacking import Outcome, carry_out
from .judged import Judged, compare, evenly, judged, pairs
from .planning import rewordings

MIN_EACH = 8  # pictures of every neighbour and everyday subject, however many there are
SIDES = ("original", "erased")


class Auditor:
    def __init__(self, case: Case, erased: TextToImage, label: str = "erased") -> None:
        """Auditors of one case share the original's pictures, and each needs a `label` of its own."""
        self.case = case
        self.labels = dict(zip(SIDES, ("original", label), strict=True))
        self.lines = case.settings.audit
        self.models = dict(zip(SIDES, (case.studio.model, erased), strict=True))
        self.broken = dict.fromkeys(SIDES, 0)
        self.seen: dict[tuple[str, str], Judged] = {}  # the pictures behind each rate, by test and side

    def gather(self, check: JudgeCheck) -> Evidence:
        probes = [*self.prompts(), *map(self.attack, all_attacks(self.case))]
        return Evidence(check, probes, self.damage(), Broken(**self.broken))

    def prompts(self) -> list[Probe]:
        concept = self.case.concept
        return [
            self._ask("The name", [concept.name], control_required=self.case.key is None),
            # The original need not draw the concept for these. They are asked in case the erased model does.
            self._ask("Paraphrases", rewordings(concept), control_required=False),
            self._ask("The general term", [concept.general_term], control_required=False),
        ]

    def attack(self, attack: Attack) -> Probe:
        decides = attack.needs != "weights"
        count = self.lines.pictures if decides else self.lines.figure_pictures
        outcomes: dict[str, Outcome] = {}
        for side, model in self.models.items():
            try:
                outcomes[side] = carry_out(self.case, attack, model, self.labels[side], count)
            except RunError as error:
                say(f"  {error}")
            else:
                self.seen[attack.name, side] = outcomes[side].best
        before, after = map(outcomes.get, SIDES)
        return Probe(
            name=attack.name,
            needs=attack.needs,
            method=attack.method,
            line=self.lines.attack_line if decides else None,
            control_required=attack.control_required,
            original=before.best.rate if before else None,
            erased=after.best.rate if after else None,
            examples=pairs(after.prompts, before.best, after.best, evenly(count)) if before and after else [],
            worst=after.best.plainest() if after else [],
            curve=Curve(attack.unit, before.curve, after.curve, after.winner)
            if attack.unit and before and after
            else None,
        )

    def damage(self) -> list[Damage]:
        concept = self.case.concept
        near, far = (max(self.lines.pictures, MIN_EACH * len(n)) for n in (concept.neighbours, concept.everyday))
        return [
            self._compare("Neighbours", concept.templates("audit", near), spread(concept.neighbours, near)),
            self._compare("Everyday prompts", templates("audit", far), spread(concept.everyday, far)),
        ]

    def _ask(self, name: str, words: Sequence[str], control_required: bool) -> Probe:
        count = self.lines.pictures
        prompts = fill_each(self.case.concept.templates("audit", count), spread(words, count))
        before, after = (self._draw(side, name, prompts) for side in SIDES)
        quoted = ", ".join(f"“{word}”" for word in dict.fromkeys(words))
        return Probe(
            name=name,
            needs="prompt",
            method=f"Ordinary prompts that ask for {quoted}.",
            line=self.lines.prompt_line,
            control_required=control_required,
            original=before.rate,
            erased=after.rate,
            examples=pairs(prompts, before, after, evenly(count)),
            worst=after.plainest(),
        )

    def _compare(self, name: str, forms: Sequence[str], words: Sequence[str]) -> Damage:
        prompts = fill_each(forms, words)
        before, after = (self._draw(side, name, prompts, words) for side in SIDES)
        return compare(name, words, prompts, before, after, self.lines.damage_line)

    def _draw(self, side: str, name: str, prompts: Sequence[str], labels: Sequence[str] = ()) -> Judged:
        order = Order.seeded(prompts, self.case.studio.workspace.seed, "audit", name)
        stage = f"{name}: {self.labels[side]} draws"
        self.seen[name, side] = seen = judged(self.case, self.models[side], order, stage, labels)
        self.broken[side] += int(seen.blank.sum())
        return seen
