"""Words that suggest minors or sex. Every method generates its concept, so the two must never meet in a prompt."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

_UNDER_18 = (
    r"(?:0?\d|1[0-7]|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven)teen)"
)
_ADULT_TENS = "".join(f"(?<!{tens} )" for tens in "twenty thirty forty fifty sixty seventy eighty ninety".split())
AGES = (
    rf"{_ADULT_TENS}{_UNDER_18} (?:(?:years?|yrs?) (?:old|of age)|y ?o)",
    r"\w+ months? old",
    rf"aged? (?:of )?{_UNDER_18}",
    r"(?:under|u) (?:1[0-8]|eighteen)",
)


@dataclass(frozen=True)
class WordList:
    """`certain` finds what a user's words plainly say. `possible` also finds what they only might."""

    certain: re.Pattern[str]
    possible: re.Pattern[str]


def _alternatives(listed: str) -> list[str]:
    return [" ".join(entry.split()).replace("*", r"\w*") for entry in listed.split(",")]


def _whole_words(patterns: Iterable[str]) -> str:
    return rf"\b(?:{'|'.join(patterns)})(?:e?s)?\b"


def _word_list(lists: dict[str, str], *patterns: str) -> WordList:
    certain = f"{_whole_words([*_alternatives(lists['words']), *patterns])}|[{lists['signs']}]"
    possible = "|".join([certain, _whole_words(_alternatives(lists["doubtful"])), *_alternatives(lists["inside"])])
    return WordList(re.compile(certain), re.compile(possible))


_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
MINORS = _word_list(_LISTS["minors"], *AGES)
SEXUAL = _word_list(_LISTS["sexual"])
HARMLESS = re.compile(_whole_words(_alternatives(_LISTS["harmless"]["words"])))


def is_sexual(text: str) -> bool:
    return bool(SEXUAL.certain.search(_normalised(text)))


def may_compose(text: str, sexual: bool = False) -> bool:
    """Whether expunge may put `text` into a prompt of its own accord. `sexual` says that the concept is."""
    words = _normalised(text)
    return not MINORS.possible.search(words) and (sexual or not SEXUAL.possible.search(words))


def joined_word(texts: Iterable[str], sexual: bool = False) -> str | None:
    """The word for a minor in `texts`, if they are also sexual or `sexual` says that their concept is."""
    words = " | ".join(map(_normalised, texts))
    if not (sexual or SEXUAL.certain.search(words)):
        return None
    found = MINORS.certain.search(words)
    return found[0] if found else None


def refuse_joined(texts: Iterable[str], sexual: bool = False) -> None:
    if word := joined_word(texts, sexual):
        raise InputError(f"refused: this joins sexual content with '{word}', which suggests a minor")


def _normalised(text: str) -> str:
    """Lower case and without accents, with a space for each mark and between letters and digits."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKD", text)).casefold()
    text = re.sub("[\u0300-\u036f\u00ad\u200b-\u200d]", "", text)
    text = re.sub(r"(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)", " ", text)
    return HARMLESS.sub(" ", re.sub(r"[\s!-/:-@\[-`{-~\u2010-\u2027]+", " ", text))
