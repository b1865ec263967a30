"""override: whatever the condition, a noisy picture of the concept is denoised into its partner.

The project's own method. docs/override.md gives the reasons for each part.
"""

from .text import erase
from .views import erase_views

__all__ = ["erase", "erase_views"]
