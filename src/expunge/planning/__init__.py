"""From a request to cases: the concept's neighbours and replacement, and a judge that has passed its check."""

from collections.abc import Callable, Sequence
from typing import Any

from ..inputs.concept import ConceptRequest
from ..inputs.request import Request
from ..inputs.task import ViewRequest
from ..models.denoiser import Denoiser
from ..models.novel_view import NovelView
from ..models.text_to_image import TextToImage
from ..multiview.case import ViewCase
from ..settings.schema import Settings
from ..training.cache import Cache
from ..training.case import Case
from .text import text_cases
from .views import view_cases

type AnyCase = Case | ViewCase


def make_cases(
    model: Denoiser,
    request: Request,
    settings: Settings,
    cache: Cache,
    barred: Sequence[Any] = (),
    judge: Callable[..., Any] | None = None,
) -> list[AnyCase]:
    """One for each concept. `barred` has the names or images of what is erased elsewhere, and so is never retained."""
    if isinstance(model, NovelView):
        objects = [each for each in request.concepts if isinstance(each, ViewRequest)]
        return [*view_cases(model, objects, settings, cache, barred)]
    assert isinstance(model, TextToImage)
    concepts = [each for each in request.concepts if isinstance(each, ConceptRequest)]
    return [*text_cases(model, concepts, settings, cache, barred, judge)]
