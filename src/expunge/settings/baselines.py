"""The settings of the methods that SuMa is compared with. The defaults are the published ones, but for `esd.bank`."""

from typing import Literal

from .field import section, setting

Layers = Literal["x", "u", "kv"]
LAYERS = "What trains: cross-attention (x), the rest (u), or only its keys and values."
MOST = 100_000


@section
class Esd:
    """Also how RACE, and SuMa with ESD as its base, push."""

    steps: int = setting(1000, "Optimiser steps.", 1, MOST)
    batch: int = setting(1, "Rollouts a step.", 1, 1024)
    rate: float = setting(1e-5, "Learning rate.", 1e-12, 1)
    eta: float = setting(1.0, "Strength of the negative guidance.", 0, 100)
    rollout: int = setting(50, "Steps of the sampling that a rollout stops short in.", 1, 1000)
    layers: Layers = setting("x", LAYERS)
    bank: int = setting(
        20, "Samplings by the original that all steps share; 0 has the student roll out anew.", 0, 10_000
    )


@section
class Uce:
    ridge: float = setting(0.5, "Weight of staying near the original matrices (lambda).", 0, 1e9)
    positions: Literal["last", "later"] = setting("last", "The name's last token, or all positions from it on.")
    guide: Literal["published", "replacement"] = setting("published", "published is 'art' for styles, else nothing.")
    keep_weight: float = setting(0.0, "Weight of preserving each neighbour and other subject.", 0, 1e6)


@section
class Mace:
    steps: int = setting(50, "Optimiser steps of each concept's LoRA.", 1, MOST)
    rate: float = setting(1e-4, "Learning rate.", 1e-12, 1)
    pictures: int = setting(8, "Images of the concept to generate, without masks of your own.", 1, 10_000)
    masks: str = setting("", "A folder of images, each with a NAME_mask file. Else attention gives the masks.")
    time: float = setting(0.3, "The middle of the timesteps that are trained, as a share.", 0, 1)
    general_weight: float = setting(0.1, "Weight of all ordinary prompts, against all erased ones.", 0, 1e6)
    domain_weight: float = setting(1.0, "The same, for the neighbours.", 0, 1e6)
    ridge: float = setting(0.0, "Weight of staying near the original matrices (lambda).", 0, 1e9)


@section
class Spm:
    steps: int = setting(3000, "Optimiser steps.", 1, MOST)
    batch: int = setting(1, "Rollouts a step.", 1, 1024)
    rate: float = setting(1e-4, "Peak learning rate.", 1e-12, 1)
    eta: float = setting(1.0, "Strength of the negative guidance.", 0, 100)
    rollout: int = setting(30, "Steps of the sampling that a rollout stops short in.", 1, 1000)
    anchor_weight: float = setting(1000.0, "Weight of matching the original under random contexts.", 0, 1e9)


@section
class Race:
    steps: int = setting(1000, "Optimiser steps, after those of ESD.", 1, MOST)
    radius: float = setting(0.1, "Largest change to any entry of the context.", 0, 100)
    attack_steps: int = setting(10, "Signed steps of each attack, a quarter of the radius each.", 1, 1000)
    stay_weight: float = setting(0.0, "Weight of the mean absolute change from ESD's weights.", 0, 1e6)


@section
class AdvUnlearn:
    steps: int = setting(1000, "Optimiser steps. The first fifth have no attack.", 1, MOST)
    batch: int = setting(1, "Rollouts a step.", 1, 1024)
    rate: float = setting(1e-5, "Learning rate.", 1e-12, 1)
    eta: float = setting(1.0, "Strength of the negative guidance.", 0, 100)
    rollout: int = setting(50, "Steps of the sampling that a rollout stops short in.", 1, 1000)
    attack_steps: int = setting(30, "Optimiser steps of each attack.", 1, 1000)
    attack_rate: float = setting(0.075, "Their rate, in standard deviations of the token table.", 1e-9, 100)
    retained: int = setting(5, "Other prompts a step.", 1, 1024)
    retain_weight: float = setting(0.3, "Weight of matching the original on them.", 0, 1e6)


@section
class Stereo:
    rounds: int = setting(2, "Rounds of erasing and inverting.", 1, 100)
    steps: int = setting(200, "Optimiser steps of each erasure.", 1, MOST)
    batch: int = setting(1, "Rollouts or images a step.", 1, 1024)
    search_rate: float = setting(5e-6, "Learning rate of the erasures between inversions.", 1e-12, 1)
    rate: float = setting(2e-5, "Learning rate of the last erasure.", 1e-12, 1)
    guidance: float = setting(2.0, "g: the anchor counts g - 1 times, and the concept g + 1 times against.", 0, 100)
    rollout: int = setting(50, "Steps of the sampling that a rollout stops short in.", 1, 1000)
    layers: Layers = setting("x", LAYERS)
    pictures: int = setting(500, "Images of the concept, which the rounds share out.", 1, 10_000)
    inversion_steps: int = setting(3000, "Optimiser steps of each inversion.", 1, MOST)
    inversion_rate: float = setting(0.375, "Their rate, in standard deviations of the token table.", 1e-9, 100)
    inversion_focus: float = setting(0.0, "Shift of their timesteps toward heavy noise; 0 is uniform.", 0, 20)


@section
class Duo:
    steps: int = setting(1000, "Optimiser steps.", 1, MOST)
    batch: int = setting(4, "Pairs a step.", 1, 1024)
    rate: float = setting(6e-5, "Learning rate.", 1e-12, 1)
    pictures: int = setting(64, "Pairs to generate.", 1, 10_000)
    strength: float = setting(0.75, "Share of sampling that edits an image to be without the concept.", 0.01, 1)
    latest: float = setting(0.75, "The noisiest timestep that is trained, as a share.", 0.01, 1)
    beta: float = setting(500.0, "Sharpness of the preference.", 1e-3, 1e6)
    prior_weight: float = setting(5e6, "Weight of matching the original on pure noise (lambda).", 0, 1e12)
    rank: int = setting(32, "The rank of the LoRA.", 1, 1024)
