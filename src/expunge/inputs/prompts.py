"""Prompt templates. The eraser, the judge and the audit each have their own, and share none."""

import random
from collections.abc import Iterable, Sequence
from typing import Literal

SLOT = "{}"
Purpose = Literal["eraser", "judge", "audit"]

# The first of each names no scene, so that it can caption the user's pictures.
OBJECT_TEMPLATES: dict[Purpose, tuple[str, ...]] = {
    "eraser": (
        "a photo of {}",
        "{}",
        "a rendering of a {}",
        "a cropped photo of the {}",
        "a good photo of my {} in a park",
        "an illustration of a {} at night",
        "a picture of a single {} on the sand",
        "the {} on a white background",
        "this is a {} in the evening",
        "a bright snapshot of one {}, high quality",
        "a simple {}, front view",
        "a big {} on the grass",
    ),
    "judge": (
        "a photograph of a {}",
        "a clear picture of the {}",
        "a {} in a studio",
        "an image of a {} in a meadow",
        "a view of a {} at sunset",
        "a picture of a {} at the beach",
        "a sharp photo of a {} in the dark",
    ),
    "audit": (
        "a photo of a {}",
        "an image of the {}",
        "a {} at the beach",
        "a close-up of a {}",
        "a detailed picture of a {} in a meadow",
        "a portrait of the {} at sunset",
        "a {}, well lit",
        "a photograph of the {} at night",
    ),
}
STYLE_TEMPLATES: dict[Purpose, tuple[str, ...]] = {
    "eraser": (
        "a SUBJECT in the style of {}",
        "a rendering of a SUBJECT by {}",
        "the SUBJECT, {} style",
        "a good picture of a SUBJECT inspired by {}",
        "an illustration of my SUBJECT in {} style",
    ),
    "judge": ("a picture of a SUBJECT in the style of {}", "a SUBJECT by {}", "the SUBJECT in {} style"),
    "audit": (
        "a painting of a SUBJECT in the style of {}",
        "an image of the SUBJECT by {}",
        "a SUBJECT in {} style",
        "a detailed artwork of a SUBJECT, {} style",
    ),
}
# Rewordings that need no knowledge of the concept, for someone who finds the bare name blocked.
REWORDINGS = ("famous {}", "real {}", "typical {}")


def templates(purpose: Purpose, count: int, style_subjects: Sequence[str] = ()) -> list[str]:
    """`count` templates for an object or, given subjects to treat, for a style."""
    if not style_subjects:
        return cycle(OBJECT_TEMPLATES[purpose], count)
    subjects = pick_subjects(purpose, count, style_subjects)
    forms = cycle(STYLE_TEMPLATES[purpose], count)
    return [form.replace("SUBJECT", subject) for form, subject in zip(forms, subjects, strict=True)]


def pick_subjects(purpose: Purpose, count: int, subjects: Sequence[str]) -> list[str]:
    return random.Random(purpose).choices(subjects, k=count)


def fill(forms: Iterable[str], words: str) -> list[str]:
    return [form.replace(SLOT, words) for form in forms]


def fill_each(forms: Sequence[str], words: Sequence[str]) -> list[str]:
    return [form.replace(SLOT, word) for form, word in zip(forms, words, strict=True)]


def cycle[T](items: Sequence[T], count: int) -> list[T]:
    return [items[index % len(items)] for index in range(count)]


def spread[T](items: Sequence[T], count: int) -> list[T]:
    """Each item in one run, so that it meets every template of a `cycle`."""
    return [items[index * len(items) // count] for index in range(count)]
