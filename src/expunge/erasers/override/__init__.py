"""override: whatever the condition, a noisy image of the concept is denoised into its partner.

The project's own method. docs/methods/override.md gives the reasons for each part.
"""

from functools import partial

from ...models.denoiser import Denoiser, Role
from ...settings.schema import Settings
from ...training.update import Update
from ..erasure import Method
from . import text, views


def _trained(model: Denoiser, settings: Settings, role: Role = "all") -> int:
    return Update.of(model, settings.hardware, role=role).size


METHOD = Method(text.erase, ("override",), text.cost, partial(_trained, role=text.ROLE), lambda _: True)
VIEW_METHOD = Method(views.erase, ("override",), views.cost, _trained)
