"""What differs between the bundled model and its sibling, which tests the defaults on a model they never met."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Design:
    name: str
    text_width: int
    token_spread: float  # standard deviation of the token table
    context_gain: float  # scale of the text encoder's output
    unet_widths: tuple[int, int]
    prediction_type: str
    steps: int


DEMO = Design("demo", 128, 0.5, 1.0, (64, 128), "v_prediction", 6000)
SIBLING = Design("sibling", 96, 0.02, 3.0, (48, 96), "epsilon", 3600)
