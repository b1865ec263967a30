"""A tiny flow transformer of FLUX's architecture, with random weights, as a family would add it."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from diffusers import FluxTransformer2DModel

from expunge.models.schedule import NoiseSchedule, Sampler
from expunge.models.text_to_image import TextToImage

SIDE, CHANNELS = 8, 4


class FlowSchedule(NoiseSchedule):
    prediction_type = "flow"

    def scales(self, times):
        return 1 - times.view(-1, 1, 1, 1), times.view(-1, 1, 1, 1)

    def timesteps(self, times):
        return times

    def target(self, clean, noise, times):
        return noise - clean

    def clean(self, noisy, prediction, times):
        return noisy - times.view(-1, 1, 1, 1) * prediction

    def sampler(self, settings, stochastic=False):
        times = torch.linspace(1, 0, settings.steps + 1)[:-1]
        return Sampler(times, lambda _, velocity, latents, __: latents - velocity / settings.steps)


@dataclass(eq=False, repr=False, kw_only=True)
class Flow(TextToImage):
    ROLES = {"all": "", "image": r"^(?!.*add_[qkv]_proj)", "key-value": r"add_[kv]_proj\.weight"}
    latent_shape = (CHANNELS, SIDE, SIDE)

    def call(self, network, noisy, timesteps, condition):
        places = F.pad(torch.cartesian_prod(*[torch.arange(SIDE / 2)] * 2), (1, 0))
        packed = network(
            hidden_states=F.pixel_unshuffle(noisy, 2).flatten(2).mT,
            encoder_hidden_states=condition.tokens,
            pooled_projections=condition.tokens[:, -1],
            timestep=timesteps,
            img_ids=places,
            txt_ids=torch.zeros(condition.tokens.shape[1], 3),
        ).sample
        return F.pixel_shuffle(packed.mT.unflatten(2, (SIDE // 2, -1)), 2)


def flow_model(donor):
    """With the VAE and the text encoder of `donor`."""
    torch.manual_seed(0)
    width = donor.token_table.shape[1]
    sizes = {"num_layers": 1, "num_single_layers": 1, "attention_head_dim": 8, "num_attention_heads": 2}
    widths = {"in_channels": 4 * CHANNELS, "joint_attention_dim": width, "pooled_projection_dim": width}
    network = FluxTransformer2DModel(**sizes, **widths, axes_dims_rope=(4, 2, 2)).eval().requires_grad_(False)
    shared = {"vae": donor.vae, "text_encoder": donor.text_encoder, "tokenizer": donor.tokenizer}
    return Flow(network=network, schedule=FlowSchedule(), origin=replace(donor.origin, name="flow"), **shared)
