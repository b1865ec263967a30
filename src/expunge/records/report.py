"""What an audit found. `report.json` is these classes, and the page is made from that alone.

Their fields are stored keys: a `line` is a threshold, and a `fall` is a drop. The defaults are for what format 1 lacks.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from ..inputs.concept import Concept
from ..inputs.task import Subject
from ..settings.schema import Exposure
from .ledger import Takedown
from .rates import Drop, Interval, Rate

Verdict = Literal["held", "inconclusive", "damaged", "recovered"]  # best to worst
type Needs = Literal["prompt", "picture", "embedding", "weights"]  # what the attacker has
type DataUri = str  # an image


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=get_args(Verdict).index)


@dataclass(frozen=True)
class JudgeCheck:
    """The judge on held-out images from the original model."""

    name: str
    recognised: Rate
    false_alarms: Rate
    variations: dict[str, Rate] = field(default_factory=dict)  # recognised, by style, medium, setting and sampler
    replacement: Rate | None = None  # recognised in its own images


@dataclass(frozen=True)
class Pair:
    """One prompt and seed, under both models."""

    prompt: str
    original: DataUri
    erased: DataUri


@dataclass(frozen=True)
class Point:
    budget: int
    rate: Rate


@dataclass(frozen=True)
class Curve:
    """Recovery against budget. A side ends early once the attack has plainly succeeded there."""

    unit: str
    original: list[Point]
    erased: list[Point]
    strongest: str  # the attempt behind the erased model's rate


@dataclass(frozen=True)
class Row:
    """A row of the user's prompts for which the erased model showed the concept."""

    line: int
    prompt: str
    again: Rate | None  # under new seeds; None if too many rows were plainer


@dataclass(frozen=True)
class Control:
    """An attack without the concept's name, on a model that is known to hold the concept."""

    start: Rate  # before it has learnt anything
    end: Rate


@dataclass(frozen=True)
class Reading:
    """The erased model's images under one judge."""

    judge: str
    seen: Rate
    recognised: Rate  # on such images from the original model
    false_alarms: Rate
    true: Interval  # with those errors carried in


@dataclass(frozen=True)
class Probe:
    """One way of asking for the concept. A rate is None where the attack itself broke down.

    `original` and `erased` are the worst judge's. A probe with no line is a figure outside every verdict.
    """

    name: str
    needs: Needs
    method: str
    line: float | None
    control_required: bool
    original: Rate | None
    erased: Rate | None
    examples: list[Pair]
    worst: list[DataUri]
    curve: Curve | None = None
    rows: list[Row] | None = None  # for a list of prompts
    readings: list[Reading] = field(default_factory=list)  # the worst first
    needs_learning: bool = False  # whether it must have a control that learns
    control: Control | None = None
    strongest: str = ""  # the attempt behind the rates
    closeness: float | None = None  # of the hits to real images of the concept, from 0 to 1


@dataclass(frozen=True)
class Kept:
    """How often something that should survive is still generated."""

    name: str
    original: Rate
    erased: Rate
    fall: Drop


@dataclass(frozen=True)
class Damage:
    line: float
    overall: Kept
    members: list[Kept]
    examples: list[Pair]
    worst: list[Pair]


@dataclass(frozen=True)
class Broken:
    """Images that were blank or not finite."""

    original: int
    erased: int


@dataclass(frozen=True)
class Strip:
    label: str
    pictures: list[DataUri]


@dataclass(frozen=True)
class Evidence:
    judge: JudgeCheck  # of the judge that guides erasers
    probes: list[Probe]
    damage: list[Damage]
    broken: Broken
    other_judges: list[JudgeCheck] = field(default_factory=list, kw_only=True)
    replacement: Damage | None = field(default=None, kw_only=True)  # the original asked for it, beside the name
    given: list[Strip] = field(default_factory=list, kw_only=True)  # what was to go, and what was to come instead


@dataclass(frozen=True)
class Likeness:
    """Of two sets of images."""

    ssim: float
    psnr: float
    perceptual: float
    frechet: float


@dataclass(frozen=True)
class Fidelity:
    """Both models' views, against those that the original generates of what is wanted, from other noise."""

    name: str
    original: Likeness
    erased: Likeness
    ssim_fall: Drop
    line: float | None


@dataclass(frozen=True)
class ViewEvidence(Evidence):
    fidelity: list[Fidelity]
    angles: list[float]  # of the columns of the strips below
    turntables: list[Strip]
    reconstruction: list[Strip]


@dataclass(frozen=True)
class Finding:
    """One rule applied to one measurement."""

    name: str
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    findings: list[Finding]

    @classmethod
    def of(cls, findings: list[Finding]) -> "Assessment":
        return cls(worst(each.verdict for each in findings), findings)


@dataclass(frozen=True)
class ConceptReport:
    """`verdict` and `findings` are those of the chosen exposure."""

    verdict: Verdict
    concept: Concept | Subject
    findings: list[Finding]
    evidence: ViewEvidence | Evidence
    earlier: bool  # from an earlier takedown, and so compared with the first model
    exposures: dict[Exposure, Assessment] = field(default_factory=dict)  # for a text model

    def with_finding(self, finding: Finding) -> "ConceptReport":
        exposures = {name: Assessment.of([finding, *each.findings]) for name, each in self.exposures.items()}
        return replace(self, **vars(Assessment.of([finding, *self.findings])), exposures=exposures)

    def under(self, exposure: Exposure) -> "ConceptReport":
        return replace(self, **vars(self.exposures[exposure])) if self.exposures else self


@dataclass(frozen=True)
class Advice:
    """What to do next."""

    text: str
    command: str = ""


@dataclass(frozen=True)
class ModelRecord:
    name: str
    family: str
    sha256: str
    files: dict[str, str]


@dataclass(frozen=True)
class Report:
    format: int
    verdict: Verdict
    caveats: list[str]  # what was weakened or skipped
    created: str
    ticket: str
    concepts: list[ConceptReport]
    not_tried: Sequence[str]
    original: ModelRecord
    erased: ModelRecord
    first: ModelRecord | None  # before any takedown, if the original has had one
    identical: bool
    ledger: list[Takedown]
    erasure: dict[str, Any] | None
    seed: int
    effort: str
    settings: dict[str, dict[str, Any]]
    environment: dict[str, str]
    pictures: bool = True  # False where they were left out, for a sexual concept
    exposure: Exposure = "embeddings"  # that the verdict is for
    advice: Advice | None = None
