"""A CLIP text encoder and its tokenizer, seen through an edit and with soft tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ..checkpoints.edit import PREFIXES, Edit, Weights, edit_name, merged


@dataclass(frozen=True)
class Substitution:
    """Vectors that take the place of the tokens at some positions of some prompts."""

    rows: list[int]
    positions: list[int]
    vectors: Tensor

    def split(self, widths: list[int]) -> list["Substitution"]:
        return [replace(self, vectors=part) for part in self.vectors.split(widths, dim=1)]


class TextEncoder:
    def __init__(self, network: Any, tokenizer: Any, part: str) -> None:
        self.network, self.tokenizer, self.part = network, tokenizer, part
        self.table: Tensor = network.get_input_embeddings().weight
        self.length: int = network.config.max_position_embeddings
        self.names = {edit_name(PREFIXES[part], name): name for name, _ in network.named_parameters()}

    def layers(self) -> Weights:
        """Without the embeddings."""
        return {name: self.network.get_parameter(own) for name, own in self.names.items() if "embeddings." not in own}

    def __call__(self, prompts: Sequence[str], edit: Edit, soft: Substitution | None = None, **options: Any) -> Any:
        def substitute(_module: nn.Module, _inputs: object, embeddings: Tensor) -> Tensor:
            if soft:
                embeddings[soft.rows, soft.positions] = soft.vectors
            return embeddings

        tokens = self.tokenizer(list(prompts), padding="max_length", max_length=self.length, truncation=True)
        ids = torch.tensor(tokens.input_ids, device=self.table.device)
        edited = {self.names[name]: value for name, value in edit.items() if name in self.names}
        weights = {name: merged(self.network.get_parameter(name), value) for name, value in edited.items()}
        with self.network.get_input_embeddings().register_forward_hook(substitute):
            return torch.func.functional_call(self.network, weights, ids, options, tie_weights=False)
