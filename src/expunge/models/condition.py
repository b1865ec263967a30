"""What a network is told besides the noisy latents. Each family chooses the parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

type Rows = slice | list[int] | Tensor


@dataclass(frozen=True)
class Condition:
    """Named tensors with a row for each sample. All families have `tokens`; SDXL adds `pooled`, Zero123 `latent`."""

    parts: dict[str, Tensor]

    @classmethod
    def cat(cls, conditions: Sequence["Condition"]) -> "Condition":
        return cls({name: torch.cat([each.parts[name] for each in conditions]) for name in conditions[0].parts})

    @property
    def tokens(self) -> Tensor:
        """What attention makes its keys and values from, as (samples, positions, width)."""
        return self.parts["tokens"]

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: Rows) -> "Condition":
        return self.map(lambda part: part[rows])

    def map(self, function: Callable[[Tensor], Tensor]) -> "Condition":
        return Condition({name: function(part) for name, part in self.parts.items()})

    def expand(self, count: int) -> "Condition":
        """A single row, `count` times."""
        return self.map(lambda part: part.expand(count, *part.shape[1:]))

    def replacing(self, mask: Tensor | Sequence[bool], other: "Condition") -> "Condition":
        """With `other` in the rows of `mask`."""
        chosen = torch.as_tensor(mask, device=self.tokens.device)
        return self.from_flat(torch.where(chosen[:, None], other.flat(), self.flat()))

    def flat(self) -> Tensor:
        """One vector a sample, for methods that treat a condition as a point."""
        return torch.cat([part.flatten(1) for part in self.parts.values()], dim=1)

    def from_flat(self, vectors: Tensor) -> "Condition":
        """The inverse of `flat`, with this condition's shapes."""
        shapes = {name: part.shape[1:] for name, part in self.parts.items()}
        pieces = vectors.split([shape.numel() for shape in shapes.values()], dim=1)
        return Condition({name: piece.unflatten(1, shapes[name]) for name, piece in zip(shapes, pieces, strict=True)})
