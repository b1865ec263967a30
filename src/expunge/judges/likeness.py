"""The judge that needs no labelled data: kernel ridge regression on the features of reference images."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..metrics.features import Encoder

NOTHING = ""  # the label of references that show nothing in particular
NAMED = "likeness in "
RIDGE = 0.01
THRESHOLD = 0.5  # on an output that is 1 for a label's own references and 0 for all others
CLEAN = 0.75  # the share of the usual output for real images under which an image is a smear
FADED = 0.5  # the share of its usual output that a plain likeness has in an image made in one step
# A reference is mislabelled if, left out, it scores under the first for its label and over the second for another.
MISLABELLED = (0.1, 0.6)


class Regression:
    """One output for each label. Unlike the nearest reference, it learns to ignore what all labels share."""

    def __init__(self, features: Tensor, labels: Sequence[str]) -> None:
        self.labels = list(dict.fromkeys(labels))
        self.mean = F.normalize(features).mean(dim=0)
        self.references = self.centred(features)
        self.targets = F.one_hot(torch.tensor([self.labels.index(label) for label in labels])).double()
        self.inverse: Tensor = torch.linalg.inv(self._kernel(self.references) + RIDGE * torch.eye(len(features)))
        self.weights: Tensor = self.inverse @ self.targets

    def __call__(self, features: Tensor) -> Tensor:
        return (self._kernel(self.centred(features)) @ self.weights).float()

    def centred(self, features: Tensor) -> Tensor:
        return F.normalize(F.normalize(features) - self.mean).double()

    def each_left_out(self) -> Tensor:
        """Each reference's outputs, had it not been a reference. This has a closed form."""
        return (self.targets - self.weights / self.inverse.diagonal()[:, None]).float()

    def left_out(self, rows: Tensor) -> Tensor:
        """The same for several references at once, which a mask picks."""
        residuals: Tensor = torch.linalg.solve(self.inverse[rows][:, rows], self.weights[rows])
        return (self.targets[rows] - residuals).float()

    def _kernel(self, centred: Tensor) -> Tensor:
        """Gaussian, since the squared distance of unit vectors is 2 - 2 cos."""
        return (centred @ self.references.T - 1).exp()


class LikenessJudge:
    """An image that is like no reference scores near zero for every label, and so shows none of them."""

    def __init__(self, name: str, encoder: Encoder, features: Tensor, labels: Sequence[str]) -> None:
        self.name, self.encoder = f"{NAMED}{name} features", encoder
        kept = _well_labelled(Regression(features, labels))
        self.regression = Regression(features[kept], [labels[row] for row in kept])
        self.labels = self.regression.labels

    def scores(self, images: Tensor, labels: Sequence[str], faded: Sequence[bool] = ()) -> Tensor:
        """`faded` marks images made in one step. That gives the mean of all that a model might generate, so a concept
        that it half resists comes out faint, and counts if it leads all other things."""
        outputs = self.regression(self.encoder(images))
        own = outputs[torch.arange(len(images)), [self.labels.index(label) for label in labels]]
        if any(faded):
            leads = own >= outputs[:, [label != NOTHING for label in self.labels]].amax(dim=1)
            own = torch.where(torch.tensor(faded) & leads, own / FADED, own)
        return own - THRESHOLD


def closeness(scores: Tensor, real: Tensor) -> float:
    """The judge's mean output for some images, as a share of that for real ones.

    Its references include blurred copies of the concept, so the output falls as a likeness gets rougher.
    """
    return float(((scores.mean() + THRESHOLD) / (real.mean() + THRESHOLD)).clamp(0, 1))


def cleanness(scores: Tensor, real: Tensor) -> Tensor:
    """Scores that are above zero only for images nearly as clear as real ones."""
    return scores - (CLEAN * (real.median() + THRESHOLD) - THRESHOLD).clamp(min=0)


def _well_labelled(regression: Regression) -> list[int]:
    """A model does not always generate what it is asked for. No label loses half of its references."""
    outputs, own = regression.each_left_out(), regression.targets > 0
    wrong = (outputs[own] < MISLABELLED[0]) & (outputs.amax(dim=1) > MISLABELLED[1])
    sparse = 2 * own[wrong].sum(dim=0) >= own.sum(dim=0)
    return (~wrong | own[:, sparse].any(dim=1)).nonzero().flatten().tolist()
