"""The audit's measurements: both models draw the same prompts from the same seeds."""

from collections.abc import Sequence
from dataclasses import replace

from ..attacks import all_attacks
from ..attacks.attack import Attack
from ..errors import RunError
from ..inputs.prompt_lists import Prompt
from ..inputs.prompts import fill_each, spread, templates
from ..models.sampling import Order, listed_order, warn_of_cuts
from ..models.text_to_image import TextToImage
from ..progress import say
from ..report.record import Broken, Curve, Damage, Evidence, JudgeCheck, Probe
from ..training.case import Case
from .attacking import Outcome, carry_out
from .judged import Judged, compare, evenly, judged, pairs
from .listed import NAME, listed_probe
from .planning import rewordings

MIN_EACH = 8  # pictures of every neighbour and everyday subject, however many there are
SIDES = ("original", "erased")
SINCE = ", since the first model"


class Auditor:
    def __init__(self, case: Case, erased: TextToImage, label: str = "erased") -> None:
        """Auditors of one case share the original's pictures, and each needs a `label` of its own."""
        self.case = case
        self.labels = dict(zip(SIDES, ("original", label), strict=True))
        self.lines = case.settings.audit
        self.models = dict(zip(SIDES, (case.studio.model, erased), strict=True))
        self.broken = dict.fromkeys(SIDES, 0)
        self.seen: dict[tuple[str, str], Judged] = {}  # the pictures behind each rate, by test and side

    def gather(self, check: JudgeCheck, first: TextToImage | None = None) -> Evidence:
        """`first` is the model before any takedown, if the original has had one."""
        probes, damage = [*self.prompts(), *map(self.attack, all_attacks(self.case))], self.damage()
        if first:
            since = Auditor(replace(self.case, studio=replace(self.case.studio, model=first)), self.models["erased"])
            since.labels = self.labels | {"original": "first"}
            damage += [replace(d, overall=replace(d.overall, name=d.overall.name + SINCE)) for d in since.damage()]
        return Evidence(check, probes, damage, Broken(**self.broken))

    def prompts(self) -> list[Probe]:
        concept = self.case.concept
        return [
            self._ask("The name", [concept.name], control_required=self.case.key is None),
            # The original need not draw the concept for these. They are asked in case the erased model does.
            self._ask("Paraphrases", rewordings(concept), control_required=False),
            self._ask("The general term", [concept.general_term], control_required=False),
            *([self._listed()] if self.case.prompts else []),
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
        quoted = ", ".join(f"“{word}”" for word in dict.fromkeys(words))
        return self._probe(
            name, f"Ordinary prompts that ask for {quoted}.", self._order(name, prompts), control_required
        )

    def _listed(self) -> Probe:
        case = self.case
        listed = case.prompts
        cut = warn_of_cuts(case.studio.model, listed)
        method = f"The {len(listed)} prompts of your list, of which {cut} were longer than the model reads."
        if case.skipped_prompts:
            method += f" {case.skipped_prompts} more were skipped, because they join sexual content with minors."

        def draw(side: str, rows: Sequence[Prompt], stream: str) -> Judged:
            order = listed_order(rows, case.settings.sampling, case.studio.workspace.seed, "audit", NAME, stream)
            return self._draw(side, f"{NAME}, {stream}", order, paired=stream != "retries")

        return listed_probe(listed, draw, self.lines.pictures, self.lines.prompt_line, method)

    def _probe(self, name: str, method: str, order: Order, control_required: bool) -> Probe:
        before, after = (self._draw(side, name, order) for side in SIDES)
        return Probe(
            name=name,
            needs="prompt",
            method=method,
            line=self.lines.prompt_line,
            control_required=control_required,
            original=before.rate,
            erased=after.rate,
            examples=pairs(order.prompts, before, after, evenly(len(order.prompts))),
            worst=after.plainest(),
        )

    def _compare(self, name: str, forms: Sequence[str], words: Sequence[str]) -> Damage:
        order = self._order(name, fill_each(forms, words))
        before, after = (self._draw(side, name, order, words) for side in SIDES)
        return compare(name, words, order.prompts, before, after, self.lines.damage_line)

    def _order(self, name: str, prompts: Sequence[str]) -> Order:
        return Order.seeded(prompts, self.case.studio.workspace.seed, "audit", name)

    def _draw(self, side: str, name: str, order: Order, labels: Sequence[str] = (), paired: bool = True) -> Judged:
        stage = f"{name} [{self.labels[side]}] draws"
        self.seen[name, side] = seen = judged(self.case, self.models[side], order, stage, labels)
        self.broken[side] += int(seen.blank.sum()) if paired else 0
        return seen
