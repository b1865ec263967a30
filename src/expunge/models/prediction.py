"""Finding out whether a network predicts noise or velocity, where its files do not say."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..checkpoints.checkpoint import Checkpoint
from ..settings.schema import Hardware, Views
from .denoiser import Denoiser
from .loading import load_model

LIGHT_NOISE = 0.2  # of the schedule
REFINING = (0.7, 0.4)
ECHOES, FOLLOWS = 0.95, 0.6  # cosines


def tested_prediction(checkpoint: Checkpoint, hardware: Hardware) -> str:
    """Empty if the network behaves as neither would.

    On pure noise at the last timestep, the noise is the input itself, while the velocity is a vague image.
    A broken network does not echo its input either, so a velocity model must also find noise put on its own image.
    """
    supposed = replace(checkpoint, prediction_type="v_prediction")
    model: Denoiser = load_model(supposed, hardware, Views("zero123"))
    noise = torch.randn(1, *model.latent_shape, generator=torch.Generator().manual_seed(0)).to(model.device)
    blank = model.blank

    def time(share: float) -> Tensor:
        return torch.tensor([float(share)], device=model.device)

    def likeness(prediction: Tensor) -> float:
        return F.cosine_similarity(prediction.flatten(), noise.flatten(), dim=0).item()

    first = model.predict(noise, time(1), blank)
    if likeness(first) > ECHOES:
        return "epsilon"
    image = -first
    for share in REFINING:
        image = model.estimate(model.add_noise(image, noise.flip(2), time(share)), time(share), blank)
    light = time(LIGHT_NOISE)
    more, less = (model.predict(model.add_noise(image, sign * noise, light), light, blank) for sign in (1, -1))
    return "v_prediction" if abs(likeness(first)) < FOLLOWS < likeness(more - less) else ""
