"""The adapter for Stable Diffusion 1.x and 2.x: conditions from text, or from text with a soft token."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import torch
from torch import Tensor, nn
from transformers import CLIPTextModel, CLIPTokenizer

from ..checkpoints.edit import Weights, merged
from ..inputs.prompts import SLOT, fill_each
from .condition import Condition
from .denoiser import Denoiser
from .lexicon import Lexicon
from .text_encoder import Substitution, TextEncoder

# Holds the soft token's place. It must be an ordinary word: CLIP finds the end of a prompt by token id.
STAND_IN = "x"
TEXT_BATCH = 64


@dataclass(frozen=True)
class PromptEmbedding:
    """A whole condition as one flat vector, which passes by the template and the text encoder."""

    vector: Tensor


# A soft token has one or several vectors of the token table's width.
type SoftPrompt = Tensor | PromptEmbedding
type Trigger = str | SoftPrompt  # what fills a template's slot to call up a concept


def embeddings_of(condition: Condition) -> tuple[PromptEmbedding, ...]:
    return tuple(map(PromptEmbedding, condition.flat()))


@dataclass(eq=False, repr=False, kw_only=True)
class TextToImage(Denoiser):
    text_encoder: CLIPTextModel
    tokenizer: CLIPTokenizer

    def __post_init__(self) -> None:
        super().__post_init__()
        self.encoders = self.text_encoders()
        tables = [each.table for each in self.encoders]
        self.token_table: Tensor = torch.cat(tables, dim=1) if len(tables) > 1 else tables[0]
        self.prompt_length = self.encoders[0].length
        self.lexicon = Lexicon(self.tokenizer)
        self._blank = self.unedited().condition([""])

    def text_encoders(self) -> list[TextEncoder]:
        return [TextEncoder(self.text_encoder, self.tokenizer, "text_encoder")]

    @property
    def blank(self) -> Condition:
        edited = any(name in self.edit for encoder in self.encoders for name in encoder.names)
        return self.condition([""]) if edited else self._blank

    @property
    def parts(self) -> dict[str, nn.Module]:
        return super().parts | {encoder.part: encoder.network for encoder in self.encoders}

    def word_ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def length(self, trigger: Trigger) -> int:
        """How many positions it takes in a prompt."""
        if isinstance(trigger, str):
            return len(self.word_ids(trigger))
        return 0 if isinstance(trigger, PromptEmbedding) else len(torch.atleast_2d(trigger))

    def text_weights(self) -> Weights:
        """The text encoders' layers as they stand, without their embeddings."""
        return {name: merged(own, self.edit.get(name)) for each in self.encoders for name, own in each.layers().items()}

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
    def condition(self, prompts: Sequence[str]) -> Condition:
        return Condition.cat([self._encode(part) for part in batched(prompts, TEXT_BATCH)])

    @torch.no_grad()
    def condition_from_ids(self, ids: Tensor) -> Condition:
        """From rows of token ids, all of one length."""
        count, length = ids.shape
        rows, positions = [row for row in range(count) for _ in range(length)], [*range(1, 1 + length)] * count
        soft = Substitution(rows, positions, self.token_table[ids.flatten()])
        return self._encode([" ".join(STAND_IN * length)] * count, soft)

    def soft_condition(self, templates: Sequence[str], triggers: Sequence[Trigger]) -> Condition:
        """Conditions with one of `triggers` in each template's slot. Gradients reach the soft prompts."""
        whole = {row: each.vector for row, each in enumerate(triggers) if isinstance(each, PromptEmbedding)}
        if len(whole) == len(triggers):
            return self.blank.from_flat(torch.stack(list(whole.values())))
        tokens = {row: torch.atleast_2d(each) for row, each in enumerate(triggers) if isinstance(each, Tensor)}
        words = [each if isinstance(each, str) else "" for each in triggers]
        rows, positions = list[int](), list[int]()
        for row, vectors in tokens.items():
            words[row] = " ".join(STAND_IN * len(vectors))
            slot = self.slot_position(templates[row])
            rows += [row] * len(vectors)
            positions += range(slot, slot + len(vectors))
        soft = Substitution(rows, positions, torch.cat(list(tokens.values()))) if tokens else None
        condition = self._encode(fill_each(templates, words), soft)
        if not whole:
            return condition
        return condition.from_flat(torch.stack([whole.get(row, own) for row, own in enumerate(condition.flat())]))

    @torch.no_grad()
    def meanings(self, prompts: Sequence[str]) -> Tensor:
        """One vector a prompt, for comparing prompts."""
        return torch.cat([self.encoders[0](part, self.edit).pooler_output for part in batched(prompts, TEXT_BATCH)])

    def _encode(self, prompts: Sequence[str], soft: Substitution | None = None) -> Condition:
        return Condition({"tokens": self.encoders[0](prompts, self.edit, soft).last_hidden_state})
