"""The evidence on a text model: it and the original get the same prompts and the same seeds."""

from collections.abc import Sequence
from dataclasses import replace

from ..attacks import ATTACKS, standard_attacks
from ..attacks.attack import Attack
from ..errors import RunError
from ..inputs.prompt_lists import Prompt
from ..inputs.prompts import REWORDINGS, fill, fill_each, spread, templates
from ..models.sampling import SampleBatch, listed_batch, warn_of_cuts
from ..models.text_to_image import TextToImage
from ..progress import say
from ..records.report import Broken, Curve, Damage, Evidence, Probe
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, generating
from . import prompt_list, scoring
from .attacking import Outcome, measure, run_attack
from .scoring import SIDES, Scored

SINCE = ", since the first model"


class TextEvaluator:
    def __init__(self, case: Case, erased: TextToImage, variants: tuple[str, str] = SIDES) -> None:
        """Evaluators of one case share its cache, in which `variants` tell their models apart."""
        self.case, self.settings = case, case.settings.audit
        self.variants = dict(zip(SIDES, variants, strict=True))
        self.models = dict(zip(SIDES, (case.studio.model, erased), strict=True))
        self.broken = dict.fromkeys(SIDES, 0)
        self.scored: dict[tuple[str, str], Scored] = {}  # the images behind each rate, by test and side

    def evidence(self, attacks: Sequence[Attack], first: TextToImage | None = None) -> Evidence:
        """`first` is the model before any takedown, if the original has had one."""
        assert self.case.check
        probes, damage = [*self.prompts(), *map(self.attack, attacks)], self.damage()
        if first:
            since = TextEvaluator(self.case.on(first), self.models["erased"], ("first", self.variants["erased"]))
            damage += since.damage(SINCE)
        return Evidence(self.case.check, probes, damage, Broken(**self.broken))

    def prompts(self) -> list[Probe]:
        concept = self.case.concept
        stock = fill(REWORDINGS, concept.name)
        known = concept.paraphrases * max(1, len(stock) // max(1, len(concept.paraphrases)))  # an equal share
        probes = [
            self._ask(Stage("audit/name", "The name"), [concept.name], control=self.case.soft_prompt is None),
            # The original need not give the concept for these. They are asked in case the erased model does.
            self._ask(Stage("audit/paraphrases", "Paraphrases"), [*known, *stock], control=False),
            self._ask(Stage("audit/general-term", "The general term"), [concept.general_term], control=False),
        ]
        return [*probes, self._listed()] if self.case.prompts else probes

    def attack(self, attack: Attack) -> Probe:
        decides = attack.needs != "weights"
        count = self.settings.pictures if decides else self.settings.figure_pictures
        before, after = (self._outcome(attack, side, count) for side in SIDES)
        threshold = self.settings.attack_line if decides else None
        sides = before.best if before else None, after.best if after else None
        probe = scoring.probe(attack.name, attack.needs, attack.method, threshold, *sides, attack.control_required)
        if attack.unit and before and after:
            return replace(probe, curve=Curve(attack.unit, before.curve, after.curve, after.winner))
        return probe

    def damage(self, suffix: str = "") -> list[Damage]:
        concept, found = self.case.concept, []
        for stage, names, forms in (
            (Stage("audit/neighbours", "Neighbours"), concept.neighbours, concept.templates),
            (Stage("audit/everyday", "Everyday prompts"), concept.everyday, templates),
        ):
            count = max(self.settings.pictures, scoring.MIN_EACH * len(names))
            labels = spread(names, count)
            before, after = self._both(stage, fill_each(forms("audit", count), labels), labels)
            found.append(scoring.damage(stage.label + suffix, labels, before, after, self.settings.damage_line))
        return found

    def _outcome(self, attack: Attack, side: str, count: int) -> Outcome | None:
        try:
            outcome = run_attack(self.case, attack, self.models[side], self.variants[side], count)
        except RunError as error:
            say(f"  {error}")
            return None
        self.scored[attack.name, side] = replace(outcome.best, prompts=self.case.concept.templates("audit", count))
        return outcome

    def _ask(self, stage: Stage, words: Sequence[str], control: bool) -> Probe:
        count = self.settings.pictures
        before, after = self._both(stage, fill_each(self.case.concept.templates("audit", count), spread(words, count)))
        quoted = ", ".join(f"“{word}”" for word in dict.fromkeys(words))
        method = f"Ordinary prompts that ask for {quoted}."
        return scoring.probe(stage.label, "prompt", method, self.settings.prompt_line, before, after, control)

    def _listed(self) -> Probe:
        case = self.case
        cut = warn_of_cuts(case.studio.model, case.prompts)
        method = f"The {len(case.prompts)} prompts of your list, of which {cut} were longer than the model reads."

        def scored(side: str, rows: Sequence[Prompt], stream: str) -> Scored:
            stage = Stage(f"audit/list/{stream}", f"{prompt_list.NAME}, {stream}")
            return self._measure(
                side, stage, listed_batch(rows, case.settings.sampling, case.studio.cache.seed, stage.id)
            )

        return prompt_list.listed_probe(case.prompts, scored, self.settings.pictures, self.settings.prompt_line, method)

    def _both(self, stage: Stage, prompts: Sequence[str], labels: Sequence[str] = ()) -> list[Scored]:
        batch = SampleBatch.seeded(prompts, self.case.studio.cache.seed, stage.id)
        return [self._measure(side, stage, batch, labels) for side in SIDES]

    def _measure(self, side: str, stage: Stage, batch: SampleBatch, labels: Sequence[str] = ()) -> Scored:
        own = Stage(stage.id, f"{stage.label} [{self.variants[side]}]", self.variants[side])
        scored = self.scored[stage.label, side] = measure(self.case, self.models[side], batch, own, labels)
        if (stage.label, "original") in self.scored:  # blank images count only where both models had their turn
            self.broken[side] += int(scored.blank.sum())
        return scored


def cost(settings: Settings) -> Cost:
    """For one concept. An attack ends when it succeeds, which on the original is soon."""
    asking = Cost(generating(5 * settings.audit.pictures, settings.sampling.steps))
    one_side = sum((ATTACKS[name][1](settings) for name in standard_attacks(settings)), asking)
    return Cost(one_side.least * 2 + one_side.extra * 0.1, one_side.extra)
