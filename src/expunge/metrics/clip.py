"""Images and texts in CLIP's shared space."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoTokenizer

from ..errors import InputError
from ..files import BUNDLED
from .features import BATCH, BUNDLED_CLIP, Features

DEFAULT = "openai/clip-vit-base-patch32"


class Clip:
    def __init__(self, name: str, device: torch.device) -> None:
        source = str(BUNDLED / name) if name == BUNDLED_CLIP else name
        self.features, self.device = Features(source, device), device
        if not hasattr(self.features.network, "get_text_features"):
            raise InputError(f"{name} is not a CLIP model: it has no text encoder")
        self.tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)

    def images(self, images: Tensor) -> Tensor:
        return F.normalize(self.features(images))

    @torch.no_grad()
    def texts(self, texts: Sequence[str]) -> Tensor:
        network = self.features.network
        length = network.config.text_config.max_position_embeddings
        lower = [text.lower() for text in texts]  # SigLIP 2 was trained on no capitals, and its tokenizer keeps them
        ids = self.tokenizer(lower, padding="max_length", max_length=length, truncation=True).input_ids
        parts = torch.tensor(ids, device=self.device).split(BATCH)
        return F.normalize(torch.cat([network.get_text_features(part).pooler_output.cpu() for part in parts]))

    def scores(self, images: Tensor, texts: Sequence[str]) -> Tensor:
        """CLIP score on the scale of the SuMa paper: a cosine, floored at zero."""
        return (self.images(images) * self.texts(texts)).sum(dim=1).clamp(min=0)
