"""The adapter for SDXL: two text encoders, and a pooled vector beside their tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import CLIPTextModelWithProjection, CLIPTokenizer

from .condition import Condition
from .text_encoder import Substitution, TextEncoder
from .text_to_image import TextToImage


@dataclass(eq=False, repr=False, kw_only=True)
class Sdxl(TextToImage):
    """A soft token spans both encoders."""

    text_encoder_2: CLIPTextModelWithProjection
    tokenizer_2: CLIPTokenizer
    zero_blank: bool = True  # the empty prompt is all zeros, as in training

    def text_encoders(self) -> list[TextEncoder]:
        return [*super().text_encoders(), TextEncoder(self.text_encoder_2, self.tokenizer_2, "text_encoder_2")]

    def condition(self, prompts: Sequence[str]) -> Condition:
        condition = super().condition(prompts)
        zeros = condition[:1].map(torch.zeros_like)
        return condition.replacing([self.zero_blank and not prompt for prompt in prompts], zeros)

    def call(self, network: Callable[..., Any], noisy: Tensor, timesteps: Tensor, condition: Condition) -> Any:
        size = self.image_size
        framing = torch.tensor([[size, size, 0, 0, size, size]], device=self.device)  # full size, uncropped
        added = {"text_embeds": condition.parts["pooled"], "time_ids": framing.expand(len(noisy), -1)}
        return super().call(partial(network, added_cond_kwargs=added), noisy, timesteps, condition)

    def _encode(self, prompts: Sequence[str], soft: Substitution | None = None) -> Condition:
        halves = soft.split([each.table.shape[1] for each in self.encoders]) if soft else [None, None]
        outputs = [
            encoder(prompts, self.edit, half, output_hidden_states=True)
            for encoder, half in zip(self.encoders, halves, strict=True)
        ]
        tokens = torch.cat([each.hidden_states[-2] for each in outputs], dim=2)
        return Condition({"tokens": tokens, "pooled": outputs[1].text_embeds})
