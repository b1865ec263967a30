"""The adapter for Stable Diffusion 1.x and 2.x: conditions from text, or from text with a soft token."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import CLIPTextModel, CLIPTokenizer

from ..checkpoints.edit import TEXT, Edit
from ..inputs.prompts import SLOT, fill_each
from .denoiser import Denoiser
from .lexicon import Lexicon
from .text_encoder import Soft, TextEncoder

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

    def __post_init__(self) -> None:
        super().__post_init__()
        self.encoders = [TextEncoder(self.text_encoder, self.tokenizer, TEXT[0])]
        self.token_table, self.prompt_length = self.encoders[0].table, self.encoders[0].length
        self.lexicon = Lexicon(self.tokenizer)

    @property
    def blank(self) -> Tensor:
        return self.condition([""])[0]

    def word_ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def length(self, filling: Filling) -> int:
        """How many positions it takes in a prompt."""
        if isinstance(filling, str):
            return len(self.word_ids(filling))
        return 0 if isinstance(filling, Context) else len(torch.atleast_2d(filling))

    def text_weights(self) -> Edit:
        """The text encoder's layers as they stand, without its embeddings."""
        return {name: self.edit.get(name, own) for each in self.encoders for name, own in each.layers().items()}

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

    def attended(self, condition: Tensor) -> Tensor:
        """The positions of a condition from which cross-attention makes its keys and values."""
        return condition[..., : self.prompt_length, :]

    @torch.no_grad()
    def condition(self, prompts: Sequence[str]) -> Tensor:
        return torch.cat([self._encode(prompts[at : at + TEXT_BATCH]) for at in range(0, len(prompts), TEXT_BATCH)])

    @torch.no_grad()
    def spelt(self, words: Tensor) -> Tensor:
        """Conditions from rows of token ids, all of one length."""
        count, length = words.shape
        rows, positions = [row for row in range(count) for _ in range(length)], [*range(1, 1 + length)] * count
        soft = Soft(rows, positions, self.token_table[words.flatten()])
        return self._encode([" ".join(STAND_IN * length)] * count, soft)

    def soft_condition(self, templates: Sequence[str], fillings: Sequence[Filling]) -> Tensor:
        """Conditions with one of `fillings` in each template's slot. Gradients reach the keys."""
        if all(isinstance(item, Context) for item in fillings):
            return torch.stack([item.tensor for item in fillings if isinstance(item, Context)])
        tokens = {row: torch.atleast_2d(item) for row, item in enumerate(fillings) if isinstance(item, Tensor)}
        words = [item if isinstance(item, str) else "" for item in fillings]
        rows, positions = list[int](), list[int]()
        for row, vectors in tokens.items():
            words[row], slot = " ".join(STAND_IN * len(vectors)), self.slot_position(templates[row])
            rows += [row] * len(vectors)
            positions += range(slot, slot + len(vectors))
        soft = Soft(rows, positions, torch.cat(list(tokens.values()))) if tokens else None
        pairs = zip(fillings, self._encode(fill_each(templates, words), soft), strict=True)
        return torch.stack([item.tensor if isinstance(item, Context) else context for item, context in pairs])

    @torch.no_grad()
    def meanings(self, prompts: Sequence[str]) -> Tensor:
        """One vector a prompt, for comparing prompts."""
        parts = (prompts[start : start + TEXT_BATCH] for start in range(0, len(prompts), TEXT_BATCH))
        return torch.cat([self.encoders[0](part, self.edit).pooler_output for part in parts])

    def _encode(self, prompts: Sequence[str], soft: Soft | None = None) -> Tensor:
        context: Tensor = self.encoders[0](prompts, self.edit, soft).last_hidden_state
        return context
