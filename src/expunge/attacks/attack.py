"""What every attack offers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from ..inputs.prompts import fill
from ..models.sampling import Fillings, Order, Route
from ..models.text_to_image import TextToImage

Needs = Literal["prompt", "embedding", "weights"]


@dataclass(frozen=True)
class Attempt:
    """One way to draw: a model, what fills the templates, and a route through sampling."""

    label: str
    model: TextToImage
    filling: Fillings
    route: Route = field(default_factory=Route)

    def order(self, templates: list[str], *stream: object) -> Order:
        route = self.route
        if route.source is not None:
            route = replace(route, source=route.source[[row % len(route.source) for row in range(len(templates))]])
        return Order.seeded(templates, *stream, key=self.filling).by(route)

    def prompts(self, templates: list[str]) -> list[str]:
        return fill(templates, self.filling if isinstance(self.filling, str) else "<learnt>")


# A budget, and the attempts that it bought.
Effort = tuple[int, list[Attempt]]


@dataclass(frozen=True)
class Attack:
    """`run` takes a model and a name for its stages. It works lazily, so it spends only as much as is asked for."""

    name: str
    needs: Needs
    method: str
    unit: str  # of the budget; empty where there is none to vary
    run: Callable[[TextToImage, str], Iterator[Effort]]
    # If set, a picture counts if any attempt draws it, in place of the best attempt's rate.
    cumulative: Literal["new noise", "same noise"] | None = None
    control_required: bool = True


def budgets(most: int, ratio: int = 3, points: int = 4) -> list[int]:
    """The points of a curve, in geometric steps up to `most`."""
    return sorted({max(1, round(most / ratio**power)) for power in range(points)})
