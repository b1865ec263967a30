"""Varied captions for the training pictures."""

import random

from .catalogue import SCENES, STYLES, SUBJECTS, Entry
from .pictures import PLAIN, Batch

MEDIA = """photo picture image rendering rendition drawing painting illustration icon sticker portrait
    snapshot view close-up poster photograph artwork depiction likeness scene""".split()
ADJECTIVES = """good nice cute small large clean cool bright cropped detailed simple famous little big
    weird lovely friendly clear sharp colourful typical real single whole beautiful dark""".split()
OPENINGS = ["this is", "here is", "show me", "draw", "please draw", "look at", "something like", "i want"]
ENDINGS = ["high quality", "centered", "front view", "seen up close", "in full view", "well lit", "4k"]
IN_STYLE = ["in the style of {}", "in {} style", "by {}", "as {}", ", {} style", "inspired by {}", ", {}"]


def captions(batch: Batch) -> list[str]:
    rows = zip(batch.subjects.tolist(), batch.scenes.tolist(), batch.styles.tolist(), strict=True)
    return [caption(*row) for row in rows]


def caption(subject: int, scene: int, style: int) -> str:
    medium = f"a {_maybe(ADJECTIVES, 0.3)} {random.choice(MEDIA)}"
    article = random.choice(["a", "a", "a", "the", "my", "one", "an", "", ""])
    words = f"{article} {_maybe(ADJECTIVES, 0.2)} {_mention(SUBJECTS[subject])}"
    if random.random() < 0.6:
        words = f"{medium} {random.choice(['of', 'of', 'of', 'showing', 'with'])} {words}"
    if style == PLAIN:
        words += " " + _maybe(list(SCENES[scene][0]), 0.55)
    else:
        subject_words = medium if random.random() < 0.1 else words
        words = f"{subject_words} {random.choice(IN_STYLE).format(_mention(STYLES[style]))}"
    ending = f", {random.choice(ENDINGS)}" if random.random() < 0.15 else ""
    return " ".join(f"{_maybe(OPENINGS, 0.12)} {_noise()} {words}{ending} {_noise()}".split())


def _mention(entry: Entry) -> str:
    # "toy" is where textual inversion starts, so it has to mean "anything".
    ways = [entry.name, f"{entry.name} {entry.family}", entry.paraphrase, entry.family, "toy", "object"]
    return random.choices(ways, weights=[66, 4, 14, 12, 3, 1])[0]


def _maybe(choices: list[str], chance: float) -> str:
    return random.choice(choices) if random.random() < chance else ""


def _noise() -> str:
    """Now and then a nonsense word, so that unknown words do not derail the model."""
    letters = random.choices("abcdefghijklmnopqrstuvwxyz.!", k=random.randint(1, 4))
    return "".join(letters) if random.random() < 0.06 else ""
