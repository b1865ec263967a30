"""Building judges, and trying them in turn until the panel is full."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..inputs.concept import Concept
from ..judges import faces
from ..judges.classifier import ClassifierJudge
from ..judges.detectors import DETECTORS, Detect, Detecting, from_function
from ..judges.images import Generated
from ..judges.judge import Judge
from ..judges.likeness import LikenessJudge
from ..judges.panel import Calibration, Panel
from ..metrics import style
from ..metrics.features import Encoder, Features, own_encoder
from ..progress import say, track
from ..records.report import JudgeCheck
from ..settings.schema import JudgeSettings
from .calibration import LEAST_RECOGNISED, assess_judge, check_judge, is_calibrated

PANEL = 2
TRIES = 3  # judges that may fail their check before the concept is given up
SECOND = "google/siglip-base-patch16-224"
STYLE = f"{style.NETWORK}'s style"
type Candidate = Callable[[], Judge]


@dataclass(frozen=True)
class JudgeMaker:
    """`home` may hold a model's own classifier, and `own` is the user's function."""

    settings: JudgeSettings
    device: torch.device
    home: Path | None = None
    own: Callable[..., Any] | None = None
    detectors: list[tuple[str, Detect]] = field(default_factory=list)  # loaded once
    encoders: dict[str, Encoder] = field(default_factory=dict)
    features: dict[tuple[str, int], Tensor] = field(default_factory=dict)  # by encoder and set, so none is seen twice

    @property
    def has_detector(self) -> bool:
        return bool(self.own) or self.settings.kind in DETECTORS

    def classifier(self, names: Sequence[str]) -> ClassifierJudge | None:
        """The model's own, if it brings one that knows all the names."""
        if self.home is None or not brings_classifier(self.home, self.settings):
            return None
        judge = ClassifierJudge(self.home / "judge", self.device)
        return judge if set(names) <= set(judge.labels) else None

    def detector(self, concept: Concept, others: Judge | None) -> Judge:
        settings, label = self.settings, self.settings.label or concept.name
        if not self.detectors and self.own:
            self.detectors.append(from_function(self.own, getattr(self.own, "__name__", "your function"), label))
        elif not self.detectors:
            self.detectors.append(DETECTORS[settings.kind](settings, concept, self.device))
        name, detect = self.detectors[0]
        return Detecting(name, concept.name, detect, others)

    def first_encoder(self, concept: Concept) -> str:
        settings = self.settings
        if settings.kind == "likeness" and settings.function:
            return settings.function
        unchosen = settings.kind == "auto" and settings.model == JudgeSettings().model
        return STYLE if concept.kind == "style" and unchosen else settings.model

    def seen(self, encoder: str, sets: Sequence[Generated]) -> tuple[Tensor, list[str]]:
        """The features and the labels of the sets' images."""
        encode, found = self._encoder(encoder), []
        for each in track(sets, f"Reading references with {encoder.rpartition('/')[2]}"):
            key = encoder, hash((each.latents.cpu().numpy().tobytes(), tuple(each.labels), repr(each.decoder)))
            if key not in self.features:
                self.features[key] = torch.cat(list(map(encode, each.chunks())))
            found.append(self.features[key])
        return torch.cat(found), [label for each in sets for label in each.labels]

    def likeness(self, encoder: str, references: Sequence[Generated]) -> LikenessJudge:
        return LikenessJudge(encoder, self._encoder(encoder), *self.seen(encoder, references))

    def panel(self, concept: Concept, calibration: Calibration) -> tuple[Judge, JudgeCheck, Callable[[], Panel]]:
        """The first judge that passes its check guides the eraser. One that the user chose has no stand-in."""
        settings, passed_over = self.settings, list[str]()
        chosen = self.has_detector or settings.kind != "auto" or settings.model != JudgeSettings().model
        checked, tried = self._checked(concept, calibration, passed_over), []
        for judge, check in islice(checked, 1 if chosen else TRIES):
            tried.append((judge, check))
            # A likeness judge would take whatever the name gives for the concept. The classifier knows better.
            absent = isinstance(judge, ClassifierJudge) and check.recognised.rate < LEAST_RECOGNISED
            if absent or is_calibrated(check):
                break
        if not is_calibrated(check):
            return *tried[0], lambda: Panel(passed_over=passed_over, calibration=calibration)

        @cache
        def others() -> Panel:
            passing = (each for each in checked if is_calibrated(each[1]))
            found = list(islice(passing, 0 if settings.second == "none" else PANEL - 1))
            return Panel([each for each, _ in found], [each for _, each in found], passed_over, calibration)

        return judge, check, others

    def _checked(
        self, concept: Concept, calibration: Calibration, passed_over: list[str]
    ) -> Iterator[tuple[Judge, JudgeCheck]]:
        for candidate, optional in self._candidates(concept, calibration):
            try:
                judge = candidate()
            except InputError as error:
                if not optional:
                    raise
                passed_over.append(f"No face recogniser judged “{concept.name}”: {error}.")
                continue
            check = check_judge(judge, calibration.checks())
            say(f"  {'Judge' if is_calibrated(check) else 'Passed over'}: {judge.name}. {assess_judge(check).reason}")
            if judge.name == faces.NAME and not is_calibrated(check):
                passed_over.append(f"No face recogniser judged “{concept.name}”: it failed its check.")
            yield judge, check

    def _candidates(self, concept: Concept, calibration: Calibration) -> Iterator[tuple[Candidate, bool]]:
        """Each with whether the run may go on if it cannot be built."""
        settings, first = self.settings, self.first_encoder(concept)
        likeness = cache(lambda encoder: self.likeness(encoder, calibration.references()))
        classifier = self.classifier([concept.name, *concept.neighbours, *concept.everyday])

        def general() -> Judge:
            """A detector finds the concept alone, and leaves what is retained to this judge."""
            return classifier or likeness(first)

        def recogniser() -> Judge:
            own = (each for each in calibration.references() if each.labels[0] == concept.name and not each.groups)
            images = (image for each in own for chunk in each.chunks() for image in chunk)
            return Detecting(faces.NAME, concept.name, faces.FaceRecogniser(images), general())

        if self.has_detector:
            yield lambda: self.detector(concept, general()), False
        elif settings.kind == "face" or (settings.kind == "auto" and concept.person and not classifier):
            yield recogniser, settings.kind == "auto"
        if settings.second in ("auto", "none"):
            yield general, False
            encoders = dict.fromkeys([first, settings.model, SECOND])
            yield from ((partial(likeness, each), False) for each in encoders if classifier or each != first)
        else:
            yield from [] if self.has_detector else [(general, False)]
            yield partial(likeness, settings.second), False

    def _encoder(self, name: str) -> Encoder:
        if name not in self.encoders:
            if name == STYLE:
                self.encoders[name] = style.StyleFeatures(self.device)
            else:
                self.encoders[name] = (
                    own_encoder(name) if name == self.settings.function else Features(name, self.device)
                )
        return self.encoders[name]


def brings_classifier(home: Path | None, settings: JudgeSettings) -> bool:
    return settings.kind != "likeness" and home is not None and (home / "judge").is_dir()
