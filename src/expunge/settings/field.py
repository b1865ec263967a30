"""How a setting is declared."""

import math
from dataclasses import field
from typing import Any


def setting(default: Any, meaning: str, low: float = -math.inf, high: float = math.inf) -> Any:
    return field(default=default, metadata={"help": meaning, "low": low, "high": high})
