"""One evaluation, whether a command, a study or the in-memory API asks for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..attacks import DECIDING, AttackFactory, embeddings, find_attack, standard_attacks
from ..attacks.attack import Attack
from ..checkpoints.edit import same_weights
from ..errors import InputError
from ..models.denoiser import Denoiser
from ..multiview.case import ViewCase
from ..planning import AnyCase
from ..progress import say
from ..records.report import ConceptReport, Evidence, Finding, Verdict, worst
from ..settings.layers import in_use
from ..settings.schema import Effort
from ..settings.strength import caveats, too_weak
from ..training.case import Case
from .scoring import Scored
from .text import TextEvaluator
from .verdicts import EXIT_CODES, IDENTICAL, assess
from .views import ViewEvaluator


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The outcome of `evaluate`.

    Attributes:
        concepts: Each concept's verdict, findings and evidence, as `report.json` has them.
        caveats: A sentence for each way in which this was weaker than a standard audit.
        scored: The latents and scores behind each rate of a text model, by concept, test and side.
    """

    concepts: Sequence[ConceptReport]
    caveats: Sequence[str] = ()
    scored: dict[tuple[str, str, str], Scored] = field(default_factory=dict, compare=False)

    @property
    def verdict(self) -> Verdict:
        """The worst over all concepts: "held", "inconclusive", "damaged" or "recovered"."""
        return worst(concept.verdict for concept in self.concepts)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Each rule's outcome. With several concepts, a name begins with its concept's."""
        return tuple(replace(each, name=self._prefix(c) + each.name) for c in self.concepts for each in c.findings)

    @property
    def figures(self) -> dict[str, float | None]:
        """How often each attack outside the verdict gave the concept; None where it broke down."""
        outside = ((c, probe) for c in self.concepts for probe in c.evidence.probes if probe.line is None)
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
            scored |= {(name, *key): value for key, value in evaluator.scored.items()}
        findings = assess(evidence, too_weak(settings), unnamed)
        report = ConceptReport(worst(each.verdict for each in findings), case.concept, findings, evidence, is_earlier)
        concepts.append(report.with_finding(IDENTICAL) if identical else report)
    notes = [*caveats(settings, effort), *skipped_attacks(attacks)]
    if skipped := sum(case.skipped_prompts for case in every):
        notes.append(f"{skipped} rows of the prompt list were skipped, because they join sexual content with minors.")
    return Evaluation(concepts, notes, scored)


def skipped_attacks(attacks: Sequence[str | AttackFactory] | None) -> list[str]:
    skipped = [name for name in DECIDING if attacks is not None and name not in attacks]
    return [f"These attacks of a full audit were not run: {', '.join(skipped)}."] if skipped else []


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
