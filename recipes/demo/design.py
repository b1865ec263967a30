"""What differs between the bundled model, its twin, and its siblings, on which the defaults were never tuned."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Design:
    name: str
    text_width: int
    token_spread: float  # standard deviation of the token table
    context_gain: float  # scale of the text encoder's output
    unet_widths: tuple[int, int]
    prediction_type: str
    steps: int
    withheld: tuple[str, ...] = ()  # concepts that the UNet never sees
    warm_start: bool = False  # from `demo`'s UNet, in every tensor that has the same shape
    text_layers: int = 2
    text_steps: int = 300


DEMO = Design("demo", 128, 0.5, 1.0, (64, 128), "v_prediction", 6000)
TWIN = replace(DEMO, name="twin", withheld=("penguin", "clown", "winnie", "sepia"))  # one of each kind
SIBLING = Design("sibling", 96, 0.02, 3.0, (48, 96), "epsilon", 3600)
# Stable Diffusion 1.x's text width. At that width, the text encoder costs more than the UNet.
WIDE = replace(DEMO, name="wide", text_width=768, steps=900, warm_start=True, text_layers=1, text_steps=100)
