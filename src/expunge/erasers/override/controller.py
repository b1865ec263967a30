"""Sets the learning rate and the weight of the retain loss from the drift, so that no model needs tuning by hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

FIRST_LEARNING_RATE, MAX_LEARNING_RATE = 2e-4, 0.03  # in units of each weight's spread
WEIGHT_RANGE = (0.25, 12.5)  # times the first
GROWTH = 1.2
RAMP_END = 0.35
AIM = 0.9  # under the budget, since the running mean is noisy
LEAST_AIM = 0.02
SMOOTHING, IMAGE_SMOOTHING = 0.2, 0.3
# Powers of (drift / aim) by which one step changes them.
WEIGHT_GAIN, RATE_GAIN = 0.05, 0.02


@dataclass(frozen=True)
class DriftController:
    """Drifts are shares of the budget. The state is in `notes`, which the loop saves."""

    notes: dict[str, Any]
    first_weight: float

    @classmethod
    def begin(cls, images: int, weight: float) -> "DriftController":
        notes = {"rate": FIRST_LEARNING_RATE, "weight": weight, "ramping": True, "drift": 0.0, "aim": AIM}
        return cls(notes | {"images": [1.0] * images}, weight)

    def observe(self, drifts: Sequence[float], images: Sequence[int]) -> None:
        notes = self.notes
        for drift, image in zip(drifts, images, strict=True):
            # The floor keeps every image in sight.
            notes["images"][image] += IMAGE_SMOOTHING * (min(max(drift, 0.25), 8) - notes["images"][image])
        notes["drift"] += SMOOTHING * (fmean(drifts) - notes["drift"])
        # The learning rate starts too small for any model, and grows until the model feels it.
        notes["ramping"] &= fmean(drifts) < RAMP_END * notes["aim"] / AIM and notes["rate"] < MAX_LEARNING_RATE
        if notes["ramping"]:
            notes["rate"] *= GROWTH
            return
        excess = min(max(notes["drift"] / notes["aim"], 0.5), 4)
        notes["rate"] = min(notes["rate"] * excess**-RATE_GAIN, MAX_LEARNING_RATE)
        low, high = (factor * self.first_weight for factor in WEIGHT_RANGE)
        notes["weight"] = min(max(notes["weight"] * excess**WEIGHT_GAIN, low), high)

    def observe_guided(self, share: float) -> None:
        """Drift under guidance is too dear to measure at each step, so it moves the aim for the drift without."""
        self.notes["aim"] = min(max(self.notes["aim"] * (AIM / max(share, 1e-3)) ** 0.5, LEAST_AIM), AIM)
