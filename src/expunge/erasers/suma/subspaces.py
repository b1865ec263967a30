"""SuMa's linear algebra on cross-attention keys and values. Contexts are (tokens, positions, width)."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ...checkpoints.edit import Weights

RANK_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Cuts:
    """Directions that each attention head's keys and values may no longer take, whatever the prompt.

    Training moves the few tokens that it is shown, and inversion then finds another. A cut acts on the
    matrix's output, so it holds for every token.
    """

    projectors: dict[str, Tensor] = field(default_factory=dict)  # by matrix: (heads, head width, head width)

    def apply(self, weights: Weights) -> Weights:
        edit = dict(weights)
        for name, projector in self.projectors.items():
            by_head = weights[name].unflatten(0, (len(projector), -1))
            edit[name] = (by_head - projector @ by_head).flatten(0, 1)
        return edit

    def extended(self, weights: Weights, heads: Callable[[str], int], target: Tensor, reference: Tensor) -> "Cuts":
        """One more cut a head: the main direction in which the target still differs from the reference."""
        difference = (target - reference).flatten(0, 1)
        projectors = {}
        for name, matrix in self.apply(weights).items():
            by_head = matrix.unflatten(0, (heads(name), -1))
            direction = basis(by_head @ difference.T)[..., :1]
            projectors[name] = self.projectors.get(name, 0) + direction @ direction.mT
        return Cuts(projectors)


def basis(columns: Tensor) -> Tensor:
    """Orthonormal columns with the same span, largest first; zero where `columns` are nearly collinear."""
    vectors, sizes, _ = torch.linalg.svd(columns.cpu(), full_matrices=False)  # MPS has no SVD
    spanning: Tensor = vectors * (sizes > RANK_TOLERANCE * sizes[..., :1]).unsqueeze(-2)
    return spanning.to(columns.device)


def subspace_loss(
    start: Weights, targets: Tensor, references: Tensor, reg_weight: float, relative: bool
) -> Callable[[Weights], Tensor]:
    """L_sub of Eq. 6, with a reference subspace for each matrix and position, fixed by the weights in `start`."""
    contexts = torch.cat([targets, references]).transpose(0, 1)
    emphasis = torch.tensor([1.0] * len(targets) + [reg_weight] * len(references), device=contexts.device)
    bases = {name: basis(matrix @ references.permute(1, 2, 0)) for name, matrix in start.items()}  # Eq. 3
    sizes = {name: len(start) * (targets @ matrix.T).square().sum() for name, matrix in start.items()}

    def loss(edit: Weights) -> Tensor:
        terms = []
        for name, span in bases.items():
            vectors = contexts @ edit[name].T
            outside = (vectors - vectors @ span @ span.mT).square().sum(dim=(0, 2)) @ emphasis  # Eq. 4 and 5
            terms.append(outside / sizes[name] if relative else outside)
        return torch.stack(terms).sum()

    return loss


def drift_loss(start: Weights, contexts: Tensor) -> Callable[[Weights], Tensor]:
    """How far the keys and values of `contexts` have moved, as a share of their size."""
    moment = _second_moment(contexts)
    sizes = {name: (matrix @ moment * matrix).sum() for name, matrix in start.items()}

    def loss(edit: Weights) -> Tensor:
        changes = {name: edit[name] - matrix for name, matrix in start.items()}
        return torch.stack([(change @ moment * change).sum() / sizes[name] for name, change in changes.items()]).mean()

    return loss


def damper(contexts: Tensor, strength: float) -> Tensor:
    """A filter for the matrices' input that passes what `contexts` use, and fades what they hardly do.

    An inverted token owes much of its reach to directions that no real word takes.
    """
    moment = _second_moment(contexts).cpu()
    ridge = strength * moment.diagonal().mean() * torch.eye(len(moment))
    passing: Tensor = torch.linalg.solve(moment + ridge, moment)
    return passing.to(contexts.device)


def _second_moment(contexts: Tensor) -> Tensor:
    rows = contexts.flatten(0, 1)
    return rows.T @ rows / len(rows)
