"""The adapter for Stable Diffusion 1.x: conditions from text, or from text with a soft token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import CLIPTextModel, CLIPTokenizer

from ..checkpoints.edit import TEXT, Edit, edit_name
from ..inputs.prompts import SLOT, fill_each
from .denoiser import Denoiser

# Holds the soft token's place. It must be an ordinary word: CLIP finds the end of a prompt by token id.
STAND_IN = "x"
TEXT_BATCH = 64


@dataclass(frozen=True)
class Context:
    """A whole condition, which passes by the template and the text encoder."""

    tensor: Tensor


# What calls up a concept with no word for it: a soft token of one or several vectors, or a whole context.
Key = Tensor | Context
Filling = str | Key


@dataclass(eq=False)
class TextToImage(Denoiser):
    text_encoder: CLIPTextModel
    tokenizer: CLIPTokenizer

    @property
    def token_table(self) -> Tensor:
        table: Tensor = self.text_encoder.get_input_embeddings().weight
        return table

    @property
    def prompt_length(self) -> int:
        return int(self.text_encoder.config.max_position_embeddings)

    def word_ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def length(self, filling: Filling) -> int:
        """How many positions it takes in a prompt."""
        if isinstance(filling, str):
            return len(self.word_ids(filling))
        return 0 if isinstance(filling, Context) else len(torch.atleast_2d(filling))

    def ordinary_ids(self) -> list[int]:
        """Every token but those that start, end and pad a prompt."""
        return sorted(set(range(len(self.token_table))) - set(self.tokenizer.all_special_ids))

    def text_weights(self) -> Edit:
        """The text encoder's layers as they stand, without its embeddings."""
        own = {edit_name(TEXT, name): weight for name, weight in self.text_encoder.named_parameters()}
        return {name: self.edit.get(name, weight) for name, weight in own.items() if "embeddings." not in name}

    def words(self) -> list[str]:
        """The vocabulary's whole words of three letters or more."""
        ends = (token.removesuffix("</w>") for token in self.tokenizer.get_vocab() if token.endswith("</w>"))
        return sorted(word for word in ends if len(word) > 2 and word.isascii() and word.isalpha())

    def word_vector(self, text: str) -> Tensor:
        """One soft token that stands for `text`: the mean of its tokens."""
        return self.token_table[self.word_ids(text)].mean(dim=0)

    def word_vectors(self, text: str, count: int) -> Tensor:
        """A soft token of `count` vectors: the tokens of `text`, repeated or pooled to fit."""
        vectors = self.token_table[self.word_ids(text)]
        if len(vectors) > count:
            return torch.stack([part.mean(dim=0) for part in vectors.tensor_split(count)])
        return vectors[torch.arange(count) % len(vectors)]

    def slot_position(self, template: str) -> int:
        return 1 + len(self.word_ids(template.partition(SLOT)[0]))

    @torch.no_grad()
    def condition(self, prompts: Sequence[str]) -> Tensor:
        return torch.cat([self._encode(ids).last_hidden_state for ids in self._ids(prompts).split(TEXT_BATCH)])

    @torch.no_grad()
    def spelt(self, words: Tensor) -> Tensor:
        """Conditions from rows of token ids, all of one length."""
        ids = self._ids([" ".join(STAND_IN * words.shape[1])]).repeat(len(words), 1)
        ids[:, 1 : 1 + words.shape[1]] = words.to(ids)
        encoded: Tensor = self._encode(ids).last_hidden_state
        return encoded

    def soft_condition(self, templates: Sequence[str], fillings: Sequence[Filling]) -> Tensor:
        """Conditions with one of `fillings` in each template's slot. Gradients reach the keys."""
        tokens = {row: torch.atleast_2d(item) for row, item in enumerate(fillings) if isinstance(item, Tensor)}
        words = [item if isinstance(item, str) else "" for item in fillings]
        rows, positions = list[int](), list[int]()
        for row, vectors in tokens.items():
            words[row], slot = " ".join(STAND_IN * len(vectors)), self.slot_position(templates[row])
            rows += [row] * len(vectors)
            positions += range(slot, slot + len(vectors))

        def substitute(_module: nn.Module, _inputs: object, embeddings: Tensor) -> Tensor:
            if tokens:
                embeddings[rows, positions] = torch.cat(list(tokens.values()))
            return embeddings

        with self.text_encoder.get_input_embeddings().register_forward_hook(substitute):
            encoded = self._encode(self._ids(fill_each(templates, words))).last_hidden_state
        pairs = zip(fillings, encoded, strict=True)
        return torch.stack([item.tensor if isinstance(item, Context) else context for item, context in pairs])

    @torch.no_grad()
    def meanings(self, prompts: Sequence[str]) -> Tensor:
        """One vector a prompt, for comparing prompts."""
        return torch.cat([self._encode(ids).pooler_output for ids in self._ids(prompts).split(TEXT_BATCH)])

    def _encode(self, ids: Tensor) -> Any:
        names = {edit_name(TEXT, name): name for name, _ in self.text_encoder.named_parameters()}
        weights = {names[name]: weight for name, weight in self.edit.items() if name.startswith(TEXT)}
        return torch.func.functional_call(self.text_encoder, weights, ids, tie_weights=False)

    def _ids(self, prompts: Sequence[str]) -> Tensor:
        tokens = self.tokenizer(list(prompts), padding="max_length", max_length=self.prompt_length, truncation=True)
        return torch.tensor(tokens.input_ids, device=self.device)
