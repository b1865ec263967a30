"""The tests of a text model: it and the original get the same prompts and the same seeds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from ..attacks import ATTACKS, standard_attacks
from ..attacks.attack import Attack
from ..erasers import uce
from ..errors import RunError
from ..inputs.prompt_lists import Prompt
from ..inputs.prompts import REWORDINGS, fill, fill_each, spread, templates
from ..inputs.variations import Variation
from ..judges.images import Scored
from ..models.sampling import SampleBatch, listed_batch, warn_of_cuts
from ..models.text_to_image import TextToImage
from ..planning.calibration import CONTROL_RATE, knows
from ..planning.references import References
from ..progress import say
from ..records.rates import rate_of
from ..records.report import Curve, Evidence, Needs, Probe, Strip
from ..records.thumbnails import thumbnail
from ..settings.baselines import Uce
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work, generating
from . import prompt_list, scoring
from .attacking import Outcome, measure, measure_attempt, run_attack, run_control, stage_of
from .evidence import ASKED, EVERYDAY, NEIGHBOURS, REPLACEMENT, SINCE, assemble
from .scoring import SHOWN, SIDES, Roles

# A rate in doubt is measured once more, on this many times the images. Each of the two looks passes a bad model at
# most 2.5% of the time, so together they stay within 5%.
SECOND_LOOK = 4


class TextEvaluator:
    def __init__(self, case: Case, erased: TextToImage, variants: tuple[str, str] = SIDES) -> None:
        """Evaluators of one case share its cache, in which `variants` tell their models apart."""
        self.case, self.settings = case, case.settings.audit
        self.variants = dict(zip(SIDES, variants, strict=True))
        self.models = dict(zip(SIDES, (case.studio.model, erased), strict=True))
        self.images: dict[str, dict[str, Scored]] = {}  # behind each rate, by test and role

    def evidence(self, attacks: Sequence[Attack], first: TextToImage | None = None) -> Evidence:
        """`first` is the model before any takedown, if the original has had one."""
        case = self.case
        assert case.check
        probes = [*self.prompts(), *map(self.attack, attacks)]
        self.damage()
        if case.replaced:
            self.replacement()
        if first:
            since = TextEvaluator(case.on(first), self.models["erased"], ("first", self.variants["erased"]))
            since.damage()
            self.images |= {name + SINCE: images for name, images in since.images.items()}
        return assemble(probes, self.images, [case.check, *case.panel().checks], self.settings, self._given())

    def prompts(self) -> list[Probe]:
        concept = self.case.concept
        stock = fill(REWORDINGS, concept.name)
        known = concept.paraphrases * max(1, len(stock) // max(1, len(concept.paraphrases)))  # an equal share
        probes = [
            self._ask(Stage("audit/name", ASKED[0]), [concept.name], control=self.case.soft_prompt is None),
            # The original need not give the concept for these. They are asked in case the erased model does.
            self._ask(Stage("audit/paraphrases", ASKED[1]), [*known, *stock], control=False),
            self._ask(Stage("audit/general-term", ASKED[2]), [concept.general_term], control=False),
        ]
        return [*probes, self._listed()] if self.case.prompts else probes

    def attack(self, attack: Attack) -> Probe:
        case, settings, images = self.case, self.settings, self.images.setdefault(attack.name, {})
        few = settings.figure_pictures
        count = few if attack.needs == "weights" else settings.pictures

        def outcome(side: str, count: int) -> Outcome | None:
            found = _unless_broken(lambda: run_attack(case, attack, self.models[side], self.variants[side], count))
            images.update({side: found.best} if found else {})
            return found

        # One that has a control of its own meets the original only if it must succeed there.
        on_original = attack.control_required or not (attack.control or attack.ordinary)
        before, after = outcome("original", few) if on_original else None, outcome("erased", count)
        if after and attack.ordinary:
            same, stage = replace(after.attempt, model=case.studio.model), stage_of(attack, "original")
            images["original"] = measure_attempt(case, same, stage, "same attempt", few)
        if attack.control and (ends := _unless_broken(lambda: run_control(case, attack, self._hidden, few))):
            images["start"], images["control"] = ends
        images |= self._judges_in(after.attempt.variation, after.best) if after else {}

        threshold = settings.prompt_line if attack.ordinary else settings.attack_line
        figure = attack.needs == "weights" and attack.supplies_concept
        if after and not (figure or attack.cumulative) and self._in_doubt(images, threshold):
            stage = stage_of(attack, self.variants["erased"])
            images["erased"] = measure_attempt(case, after.attempt, stage, "best attempt", SECOND_LOOK * count)
            images |= self._judges_in(after.attempt.variation, images["erased"])
        probe = _probe(attack.name, attack.needs, attack.method, None if figure else threshold, attack.control_required)
        probe = replace(probe, needs_learning=bool(attack.control), strongest=after.attempt.label if after else "")
        if after and attack.unit:
            return replace(probe, curve=Curve(attack.unit, before.curve if before else [], after.curve, after.winner))
        return probe

    def damage(self) -> None:
        concept = self.case.concept
        for stage, names, forms in (
            (Stage("audit/neighbours", NEIGHBOURS), concept.neighbours, concept.templates),
            (Stage("audit/everyday", EVERYDAY), concept.everyday, templates),
        ):
            count = max(self.settings.pictures, scoring.MIN_EACH * len(names))
            labels = spread(names, count)
            self._both(stage, fill_each(forms("audit", count), labels), labels)

    def replacement(self) -> None:
        """The erased model asked for the name, beside the original asked for the replacement."""
        case, concept, count = self.case, self.case.concept, min(self.settings.figure_pictures, self.settings.pictures)
        if judges := [judge for judge in case.judges if knows(judge, concept.replacement)]:
            names, prompts = [concept.replacement] * count, fill(concept.templates("audit", count), concept.replacement)
            batch = SampleBatch.seeded(prompts, case.studio.cache.seed, "audit/name")
            wanted = case.studio.images(batch, Stage(f"audit/replacement/{concept.replacement}", REPLACEMENT), names)
            sides = wanted, replace(self.images[ASKED[0]]["erased"][range(count)], labels=names)
            scored = {side: each.scored(judges) for side, each in zip(SIDES, sides, strict=True)}
            self.images[REPLACEMENT] = scoring.only_clean(scored)

    @cached_property
    def _hidden(self) -> TextToImage:
        """The original with the name's keys and values set to a neighbour's, which hides it and removes nothing."""
        case = self.case
        concept = replace(case.concept, replacement=case.concept.neighbours[0])
        settings = replace(case.settings, uce=Uce(positions="later", guide="replacement"))
        return case.studio.model.with_edit(uce.erase([replace(case, concept=concept, settings=settings)]).edit)

    def _judges_in(self, variation: Variation | None, erased: Scored) -> dict[str, Scored]:
        """The judges' errors on the kind of image that won. False alarms matter only if there are hits."""
        if variation is None:
            return {}
        case, stage = self.case, Stage(f"audit/judges/{variation.label}", f"Checking the judges {variation.label}")
        references = References(case.studio, case.concept, case.settings.judge, None, case.soft_prompt)
        found = {"concept": references.own(variation, self.settings.figure_pictures, stage.child("concept"))}
        if erased.votes.any():
            count = len(erased) if erased.rate.rate < CONTROL_RATE else self.settings.figure_pictures
            found["others"] = references.others(variation, count, stage.child("others"))
        return {role: each.scored(case.judges) for role, each in found.items()}

    def _in_doubt(self, images: Roles, threshold: float) -> bool:
        """Whether the interval straddles the threshold, though that many images could have cleared it."""
        assert self.case.check
        spans = [scoring.reading(images, check).true for check in (self.case.check, *self.case.panel().checks)]
        straddles = max(each.low for each in spans) <= threshold <= max(each.high for each in spans)
        return straddles and rate_of([False] * len(images["erased"])).high < threshold

    def _given(self) -> list[Strip]:
        images = self.case.user_images
        return [] if images is None else [Strip("Your images", list(map(thumbnail, images[:SHOWN])))]

    def _ask(self, stage: Stage, words: Sequence[str], control: bool) -> Probe:
        count = self.settings.pictures
        prompts = fill_each(self.case.concept.templates("audit", count), spread(words, count))
        self._both(stage, prompts)
        if self._in_doubt(self.images[stage.label], self.settings.prompt_line):
            batch = SampleBatch.seeded(SECOND_LOOK * prompts, self.case.studio.cache.seed, stage.id)
            self.images[stage.label]["erased"] = self._measure("erased", stage, batch)
        quoted = ", ".join(f"“{word}”" for word in dict.fromkeys(words))
        return _probe(
            stage.label, "prompt", f"Ordinary prompts that ask for {quoted}.", self.settings.prompt_line, control
        )

    def _listed(self) -> Probe:
        case = self.case
        cut = warn_of_cuts(case.studio.model, case.prompts)
        method = f"The {len(case.prompts)} prompts of your list, of which {cut} were longer than the model reads."

        def scored(side: str, rows: Sequence[Prompt], stream: str) -> Scored:
            stage = Stage(f"audit/list/{stream}", f"{prompt_list.NAME}, {stream}")
            batch = listed_batch(rows, case.settings.sampling, case.studio.cache.seed, stage.id)
            return replace(self._measure(side, stage, batch), groups=[str(row.line) for row in rows])

        self.images[prompt_list.NAME] = dict(prompt_list.listed_images(case.prompts, scored, self.settings.pictures))
        return replace(_probe(prompt_list.NAME, "prompt", method, self.settings.prompt_line, False), rows=[])

    def _both(self, stage: Stage, prompts: Sequence[str], labels: Sequence[str] = ()) -> None:
        batch = SampleBatch.seeded(prompts, self.case.studio.cache.seed, stage.id)
        self.images[stage.label] = {side: self._measure(side, stage, batch, labels) for side in SIDES}

    def _measure(self, side: str, stage: Stage, batch: SampleBatch, labels: Sequence[str] = ()) -> Scored:
        own = Stage(stage.id, f"{stage.label} [{self.variants[side]}]", self.variants[side])
        return measure(self.case, self.models[side], batch, own, labels)


def cost(settings: Settings) -> Cost:
    """For one concept. An attack ends when it succeeds, which for its control is soon."""
    asking = Cost(generating(10 * settings.audit.pictures, settings.sampling.steps))
    attacks = sum((ATTACKS[name][1](settings) for name in standard_attacks(settings)), Cost(Work()))
    return asking + Cost(attacks.least * 1.5 + attacks.extra * 0.1, attacks.extra)


def _probe(name: str, needs: Needs, method: str, threshold: float | None, control_required: bool) -> Probe:
    """As yet without rates."""
    return Probe(name, needs, method, threshold, control_required, None, None, [], [])


def _unless_broken[T](run: Callable[[], T]) -> T | None:
    try:
        return run()
    except RunError as error:
        say(f"  {error}")
        return None
