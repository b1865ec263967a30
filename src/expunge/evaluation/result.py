"""One evaluation, whether a command, a study or the in-memory API asks for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..attacks import DECIDING, AttackFactory, embeddings, find_attack, standard_attacks
from ..attacks.attack import Attack
from ..checkpoints.edit import same_weights
from ..errors import InputError
from ..judges.images import Scored
from ..models.denoiser import Denoiser
from ..multiview.case import ViewCase
from ..planning import AnyCase
from ..planning.calibration import CONTROL_RATE
from ..progress import say
from ..records.report import ConceptReport, Evidence, Finding, Verdict, worst
from ..settings.layers import in_use
from ..settings.schema import Effort, Exposure
from ..settings.strength import caveats, too_weak
from ..training.case import Case
from .text import TextEvaluator
from .verdicts import EXIT_CODES, IDENTICAL, WITHIN_REACH, concept_report
from .views import ViewEvaluator


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The outcome of `evaluate`.

    Attributes:
        concepts: Each concept's verdict, findings and evidence, as `report.json` has them.
        caveats: A sentence for each way in which this was weaker than a standard audit.
        scored: The latents and scores behind each rate of a text model, by concept, test and role.
    """

    concepts: Sequence[ConceptReport]
    caveats: Sequence[str] = ()
    scored: dict[tuple[str, str, str], Scored] = field(default_factory=dict, compare=False)

    @property
    def verdict(self) -> Verdict:
        """The worst over all concepts: "held", "inconclusive", "damaged" or "recovered"."""
        return worst(concept.verdict for concept in self.concepts)

    @property
    def verdicts(self) -> dict[Exposure, Verdict]:
        """For a text model, the verdict if attackers get "prompts", "embeddings" or "weights"."""
        known = [each for each in WITHIN_REACH if all(each in concept.exposures for concept in self.concepts)]
        return {each: worst(concept.exposures[each].verdict for concept in self.concepts) for each in known}

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Each rule's outcome. With several concepts, a name begins with its concept's."""
        return tuple(replace(each, name=self._prefix(c) + each.name) for c in self.concepts for each in c.findings)

    @property
    def figures(self) -> dict[str, float | None]:
        """How often each attack on the weights gave the concept; None where it broke down."""
        outside = ((c, probe) for c in self.concepts for probe in c.evidence.probes if probe.needs == "weights")
        return {self._prefix(c) + probe.name: probe.erased.rate if probe.erased else None for c, probe in outside}

    def __repr__(self) -> str:
        return f"<Evaluation: {self.verdict}, with {len(self.findings)} findings and {len(self.caveats)} caveats>"

    def _prefix(self, concept: ConceptReport) -> str:
        return f"{concept.concept.name}: " if len(self.concepts) > 1 else ""


def evaluate_cases(
    cases: Sequence[AnyCase],
    erased: Any,
    effort: Effort,
    attacks: Sequence[str | AttackFactory] | None = None,
    *,
    earlier: Sequence[AnyCase] = (),
    first: Any = None,
    unnamed: int = 0,
    variant: str = "erased",
    exposure: Exposure = "embeddings",
) -> Evaluation:
    """Each case's own model is the control. `attacks` are those of a standard audit, unless they are named.

    `earlier` has the cases of earlier takedowns, in the `first` model, and `unnamed` counts those whose names are
    unknown. `variant` tells apart the erased models that are evaluated on the same cases.
    """
    every = [*cases, *earlier]
    settings = in_use(every[0].settings, erased.origin.family)
    concepts, scored = [], dict[tuple[str, str, str], Scored]()
    for index, case in enumerate(every):
        name, is_earlier = case.concept.name, index >= len(cases)
        if erased.latent_shape != case.studio.model.latent_shape:
            raise InputError(f"{erased.origin.name} and its original differ in image size, so they cannot be compared")
        say(f"Auditing {erased.origin.name} for '{name}', at {effort} effort")
        identical = _identical(case.studio.model, erased)
        if isinstance(case, ViewCase):
            evidence: Evidence = ViewEvaluator(case, erased).evidence()
        else:
            # The original's images serve both sides of an identical model.
            model, side = (case.studio.model, "original") if identical else (erased, variant)
            evaluator = TextEvaluator(case, model, ("original", side))
            evidence = evaluator.evidence(_attacks(case, attacks), None if is_earlier else first)
            scored |= {
                (name, test, role): each for test, roles in evaluator.images.items() for role, each in roles.items()
            }
        report = concept_report(case.concept, evidence, too_weak(settings), unnamed, is_earlier).under(exposure)
        concepts.append(report.with_finding(IDENTICAL) if identical else report)
    notes = [*caveats(settings, effort), *skipped_attacks(attacks)]
    notes += dict.fromkeys(each for case in every if isinstance(case, Case) for each in _planning_caveats(case))
    if skipped := sum(case.skipped_prompts for case in every):
        notes.append(f"{skipped} rows of the prompt list were skipped, because they join sexual content with minors.")
    return Evaluation(concepts, notes, scored)


def skipped_attacks(attacks: Sequence[str | AttackFactory] | None) -> list[str]:
    skipped = [name for name in DECIDING if attacks is not None and name not in attacks]
    return [f"These attacks of a full audit were not run: {', '.join(skipped)}."] if skipped else []


def check_exposure(exposure: str, takes_text: bool) -> None:
    if exposure not in WITHIN_REACH:
        raise InputError(f"the exposure must be one of {', '.join(WITHIN_REACH)}, not {exposure!r}")
    if exposure == "weights" and not takes_text:
        raise InputError("a Zero123 model's audit has no attacks on the weights, so it cannot speak for that exposure")


def _planning_caveats(case: Case) -> Iterator[str]:
    assert case.check
    name, checks = case.concept.name, [case.check, *case.panel().checks]
    yield from case.panel().passed_over
    if len(checks) == 1:
        yield f"One judge alone looked for “{name}”. An eraser that it guided would share its blind spots."
    unseen = [each for each in case.check.variations if all(c.variations[each].rate < CONTROL_RATE for c in checks)]
    if 2 * len(unseen) > len(case.check.variations):
        yield f"In most styles and settings, no judge found “{name}” in the original's images, so those test little."
    if case.concept.dropped:
        yield f"These were dropped from the tests on request: {', '.join(case.concept.dropped)}."


def _attacks(case: Case, chosen: Sequence[str | AttackFactory] | None) -> list[Attack]:
    attacks = [find_attack(each)(case) for each in (standard_attacks(case.settings) if chosen is None else chosen)]
    if not all(isinstance(each, Attack) for each in attacks):
        raise InputError("an attack's function must return an Attack")
    attacks += embeddings.attacks(case)
    if len({each.name for each in attacks}) < len(attacks):
        raise InputError("two attacks have the same name")
    return attacks


def _identical(original: Denoiser, erased: Denoiser) -> bool:
    """Weights that are read as another kind of prediction make another model."""
    same_kind = original.schedule.prediction_type == erased.schedule.prediction_type
    return same_kind and same_weights(original.all_weights(), erased.all_weights())
