"""The adapter for Zero123: conditions from an image and a change of camera."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import CLIPVisionModelWithProjection

from .condition import Condition
from .denoiser import Denoiser

CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
CLIP_BATCH = 32


class OneTokenAttention:
    """Attention to a single token gives that token's value everywhere, so queries and keys need no computing."""

    def __call__(self, attn: Any, hidden_states: Tensor, encoder_hidden_states: Tensor, **_: Any) -> Tensor:
        value: Tensor = attn.to_out[0](attn.to_v(encoder_hidden_states))
        return value.expand_as(hidden_states)


@dataclass(eq=False, repr=False, kw_only=True)
class NovelView(Denoiser):
    """A condition has one token, of the image and the pose, and the image's `latent`."""

    image_encoder: CLIPVisionModelWithProjection
    projection: nn.Linear
    # Stable Zero123 takes the input's polar angle where the others take a change of distance.
    stable: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, module in self.network.named_modules():
            if name.endswith("attn2"):
                module.set_processor(OneTokenAttention())

    @property
    def blank(self) -> Condition:
        """Zero after the projection."""
        shapes = {"tokens": (1, self.projection.out_features), "latent": self.latent_shape}
        return Condition({name: torch.zeros(1, *shape, device=self.device) for name, shape in shapes.items()})

    @property
    def parts(self) -> dict[str, nn.Module]:
        return super().parts | {"image_encoder": self.image_encoder, "projection": self.projection}

    def clip_pixels(self, images: Tensor) -> Tensor:
        """As in Zero123's training, which differs from CLIP's own processor: no antialiasing, corners aligned."""
        size = self.image_encoder.config.image_size
        scaled = F.interpolate(images.to(self.device) / 255, size=size, mode="bicubic", align_corners=True)
        mean, std = (scaled.new_tensor(values)[:, None, None] for values in (CLIP_MEAN, CLIP_STD))
        return (scaled - mean) / std

    @torch.no_grad()
    def embed(self, images: Tensor) -> Tensor:
        """What conditions need of each image. Its latent is not scaled, unlike those that are denoised."""
        parts = [self.image_encoder(self.clip_pixels(part)).image_embeds for part in images.split(CLIP_BATCH)]
        latents = self.encode(images) / float(self.vae.config.scaling_factor)
        return torch.cat([torch.cat(parts), latents.flatten(1)], dim=1)

    def condition(
        self, embedded: Tensor, turns: Tensor, tilts: Tensor | float, elevations: Tensor | float
    ) -> Condition:
        """The camera moves right by `turns` and up by `tilts`, from the images' own `elevations`, in degrees."""
        turn, tilt, elevation = (
            torch.as_tensor(angle).to(embedded).deg2rad().expand(len(turns)) for angle in (turns, tilts, elevations)
        )
        last = torch.pi / 2 - elevation if self.stable else torch.zeros_like(turn)
        pose = torch.stack([-tilt, turn.sin(), turn.cos(), last], dim=1)  # the polar angle runs downward
        width = self.projection.in_features - pose.shape[1]
        embedded = embedded.expand(len(pose), -1)
        token = self.projection(torch.cat([embedded[:, :width], pose], dim=1))
        return Condition({"tokens": token[:, None], "latent": embedded[:, width:].unflatten(1, self.latent_shape)})

    def call(self, network: Callable[..., Any], noisy: Tensor, timesteps: Tensor, condition: Condition) -> Any:
        return super().call(network, torch.cat([noisy, condition.parts["latent"]], dim=1), timesteps, condition)
