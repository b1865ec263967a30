"""Remove a concept from a diffusion model, attack the result and report whether it held."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError, RunError
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .jobs.audit import audit
    from .jobs.compare import compare
    from .jobs.demo import demo
    from .jobs.diagnose import diagnose
    from .jobs.erase import erase
    from .jobs.generate import generate
    from .jobs.inspect import inspect
    from .jobs.reconstruct import reconstruct
    from .jobs.threshold import threshold

__all__ = [
    "InputError",
    "RunError",
    "audit",
    "compare",
    "demo",
    "diagnose",
    "erase",
    "generate",
    "inspect",
    "reconstruct",
    "threshold",
]


def __getattr__(name: str) -> Any:
    # Jobs import torch, which takes seconds, so each loads on first use.
    if name in __all__:
        return getattr(import_module(f".jobs.{name}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
