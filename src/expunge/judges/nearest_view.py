"""For novel views: whether an image is nearer to the forgotten object's views than to the override's."""

from dataclasses import dataclass

from torch import Tensor

from ..metrics.distances import nearest


@dataclass(frozen=True)
class ViewJudge:
    """Both are features of the original's views. Any angle may match, so a wrongly turned object still counts."""

    forgotten: Tensor
    wanted: Tensor
    name: str = "nearness to the original model's own views, in its image encoder's features"

    def scores(self, features: Tensor) -> Tensor:
        """Above zero, the image shows the forgotten object."""
        return nearest(features, self.wanted) - nearest(features, self.forgotten)
