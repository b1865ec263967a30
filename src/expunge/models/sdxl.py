"""The adapter for SDXL: two text encoders, and a pooled vector beside their context."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import CLIPTextModelWithProjection, CLIPTokenizer

from ..checkpoints.edit import TEXT
from .text_encoder import Soft, TextEncoder
from .text_to_image import TextToImage


@dataclass(eq=False)
class Sdxl(TextToImage):
    """A condition has one more position than a prompt, for the pooled vector. A soft token spans both encoders."""

    text_encoder_2: CLIPTextModelWithProjection
    tokenizer_2: CLIPTokenizer
    zero_blank: bool = True  # the empty prompt is all zeros, as in training

    def __post_init__(self) -> None:
        super().__post_init__()
        self.encoders.append(TextEncoder(self.text_encoder_2, self.tokenizer_2, TEXT[1]))
        self.token_table = torch.cat([each.table for each in self.encoders], dim=1)
        size = self.picture_size
        self.framing = torch.tensor([[size, size, 0, 0, size, size]], device=self.device)  # full size, uncropped

    def condition(self, prompts: Sequence[str]) -> Tensor:
        condition = super().condition(prompts)
        if self.zero_blank:
            condition[[not prompt for prompt in prompts]] = 0
        return condition

    def unet_inputs(self, noisy: Tensor, condition: Tensor) -> dict[str, Any]:
        pooled = condition[:, -1, : self.text_encoder_2.config.projection_dim]
        added = {"text_embeds": pooled, "time_ids": self.framing.expand(len(noisy), -1)}
        return super().unet_inputs(noisy, self.attended(condition)) | {"added_cond_kwargs": added}

    def _encode(self, prompts: Sequence[str], soft: Soft | None = None) -> Tensor:
        widths = [each.table.shape[1] for each in self.encoders]
        halves = soft.split(widths) if soft else [None, None]
        outputs = [
            encoder(prompts, self.edit, half, output_hidden_states=True)
            for encoder, half in zip(self.encoders, halves, strict=True)
        ]
        context, pooled = torch.cat([each.hidden_states[-2] for each in outputs], dim=2), outputs[1].text_embeds
        return torch.cat([context, F.pad(pooled, (0, sum(widths) - pooled.shape[1]))[:, None]], dim=1)
