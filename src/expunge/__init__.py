"""Remove a concept from a diffusion model, attack the result and report whether it held.

`load`, `fit` and `evaluate` work in memory. Each command is also a function of the same name, which works on files.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError, RunError
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .api import Details, evaluate, fit, load
    from .attacks.attack import Attack, Attempt
    from .checkpoints.edit import LowRank
    from .erasers.erasure import Erasure
    from .evaluation.result import Evaluation
    from .jobs.audit import audit
    from .jobs.compare import compare
    from .jobs.demo import demo
    from .jobs.diagnose import diagnose
    from .jobs.erase import erase
    from .jobs.generate import generate
    from .jobs.inspect import inspect
    from .jobs.reconstruct import reconstruct
    from .jobs.rejudge import rejudge
    from .jobs.threshold import threshold
    from .models.denoiser import Denoiser
    from .training.case import Case

__all__ = [
    "Attack",
    "Attempt",
    "Case",
    "Denoiser",
    "Details",
    "Erasure",
    "Evaluation",
    "InputError",
    "LowRank",
    "RunError",
    "audit",
    "compare",
    "demo",
    "diagnose",
    "erase",
    "evaluate",
    "fit",
    "generate",
    "inspect",
    "load",
    "reconstruct",
    "rejudge",
    "threshold",
]
# All other names are commands, each in the module of `jobs` that is named after it.
_MODULES = dict.fromkeys(["Details", "evaluate", "fit", "load"], "api") | {
    "Attack": "attacks.attack",
    "Attempt": "attacks.attack",
    "Case": "training.case",
    "Denoiser": "models.denoiser",
    "Erasure": "erasers.erasure",
    "Evaluation": "evaluation.result",
    "LowRank": "checkpoints.edit",
}


def __getattr__(name: str) -> Any:
    # Most of these import torch, which takes seconds, so each loads on first use.
    if name in __all__:
        return getattr(import_module(f".{_MODULES.get(name, f'jobs.{name}')}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
