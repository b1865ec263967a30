"""The words and tokens of a tokenizer that expunge may choose of its own accord."""

from functools import cached_property
from typing import Any

from torch import Tensor

from ..inputs.sensitive import may_compose


class Lexicon:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    @cached_property
    def words(self) -> list[str]:
        """Whole words of three letters or more."""
        whole = (token.removesuffix("</w>") for token in self.tokenizer.get_vocab() if token.endswith("</w>"))
        return sorted(
            word for word in whole if len(word) > 2 and word.isascii() and word.isalpha() and may_compose(word)
        )

    def token_ids(self, sexual: bool) -> list[int]:
        """What a prompt search may use, for a concept that is `sexual` or not."""
        return [index for index, text in self._texts.items() if may_compose(text, sexual)]

    def allows(self, rows: Tensor, sexual: bool) -> list[bool]:
        """For each row of token ids. Pieces that are harmless alone can spell a word that is not."""
        return [may_compose(text, sexual) for text in self.tokenizer.batch_decode(rows.tolist())]

    @cached_property
    def _texts(self) -> dict[int, str]:
        """Every token but those that start, end and pad a prompt."""
        ids = sorted(set(range(len(self.tokenizer))) - set(self.tokenizer.all_special_ids))
        return dict(zip(ids, self.tokenizer.batch_decode([[index] for index in ids]), strict=True))
