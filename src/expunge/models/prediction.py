"""Finding out whether a network predicts noise or velocity, where its files do not say."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..checkpoints.checkpoint import Checkpoint
from ..settings.schema import Hardware, Views
from .denoiser import Denoiser
from .loading import load_model, load_novel_view

LIGHT_NOISE = 0.2  # of the schedule
REFINING = (0.7, 0.4)
ECHOES, FOLLOWS = 0.95, 0.6  # cosines


def tested_prediction(checkpoint: Checkpoint, hardware: Hardware) -> str:
    """Empty if the network behaves as neither would.

    On pure noise at the last timestep, the noise is the input itself, while the velocity is a vague picture.
    A broken network does not echo its input either, so a velocity model must also find noise put on its own picture.
    """
    supposed = replace(checkpoint, prediction_type="v_prediction")
    model: Denoiser
    if checkpoint.medium == "text":
        model = load_model(supposed, hardware)
    else:
        model = load_novel_view(supposed, hardware, Views("zero123"))
    noise = torch.randn(1, *model.latent_shape, generator=torch.Generator().manual_seed(0)).to(model.device)
    blank = model.blank[None]

    def time(share: float) -> Tensor:
        return torch.tensor([int(share * (model.timesteps - 1))], device=model.device)

    def likeness(prediction: Tensor) -> float:
        return F.cosine_similarity(prediction.flatten(), noise.flatten(), dim=0).item()

    first = model.predict(noise, time(1), blank)
    if likeness(first) > ECHOES:
        return "epsilon"
    picture = -first
    for share in REFINING:
        picture = model.estimate(model.add_noise(picture, noise.flip(2), time(share)), time(share), blank)
    light = time(LIGHT_NOISE)
    more, less = (model.predict(model.add_noise(picture, sign * noise, light), light, blank) for sign in (1, -1))
    return "v_prediction" if abs(likeness(first)) < FOLLOWS < likeness(more - less) else ""
