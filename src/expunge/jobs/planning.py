"""From the user's words to a full concept: its kind, general term, neighbours and everyday subjects."""

import random
from collections.abc import Sequence

import torch.nn.functional as F

from ..errors import InputError
from ..inputs.concept import Concept, Kind, Request
from ..inputs.prompts import REWORDINGS, fill
from ..inputs.vocabulary import Term
from ..models.text_to_image import TextToImage

NEIGHBOURS = 7
EVERYDAY = 24
TEMPLATE_TOKENS = 12  # room for the longest template around a name


def plan(model: TextToImage, request: Request, vocabulary: Sequence[Term]) -> Concept:
    """A first choice, from the text encoder alone. Pictures then weed out unsuitable neighbours."""
    _check_lengths(model, request)
    listed = find_term(vocabulary, request.concept)
    name = listed.name if listed else request.concept
    keep = [_listed_name(vocabulary, word) for word in request.keep]
    chosen = _listed_name(vocabulary, request.replace_with) if request.replace_with else None
    if name in (*keep, chosen):
        raise InputError(f"'{name}' is the concept, so it cannot also be kept or stand in for it")
    paraphrases = [request.concept, *request.paraphrases, *(listed.paraphrases if listed else [])]
    paraphrases = [words for words in dict.fromkeys(paraphrases) if words.casefold() != name.casefold()]

    others = [t for t in vocabulary if t.trained and not any(_mentions(t.name, w) for w in (name, *paraphrases))]
    nearness = _nearness(model, name, others)
    ranked = sorted(others, key=lambda term: -nearness[term.name])
    kind = request.kind or _kind(listed or _nearest_family(ranked, nearness))
    if not (request.kind or listed) and _mentions(name, "style"):
        kind = "style"
    alike = [term for term in ranked if _kind(term) == kind] or ranked
    family = (listed or _nearest_family(alike, nearness)).family
    nearest = [term.name for term in alike if term.family == family][:NEIGHBOURS]
    neighbours = tuple(dict.fromkeys([*keep, *nearest]))

    unrelated = [t.name for t in others if t.kind != "style" and t.family != family and t.name not in neighbours]
    if not nearest or len(unrelated) < 4:
        raise InputError(f"the model's concepts.json lists too few concepts beside '{name}'")
    random.Random(0).shuffle(unrelated)
    audited = min(EVERYDAY, len(unrelated) // 2)
    return Concept(
        name=name,
        kind=kind,
        general_term=request.general_term or family,
        replacement=chosen or nearest[0],
        neighbours=neighbours,
        paraphrases=tuple(paraphrases),
        aliases=tuple(words for words in paraphrases if words in (request.concept, *request.paraphrases)),
        bystanders=tuple(unrelated[audited:]),
        everyday=tuple(unrelated[:audited]),
    )


def rewordings(concept: Concept) -> list[str]:
    """The known paraphrases, in equal share with stock rewordings of the name."""
    stock = fill(REWORDINGS, concept.name)
    return [*concept.paraphrases * max(1, len(stock) // max(1, len(concept.paraphrases))), *stock]


def find_term(vocabulary: Sequence[Term], words: str) -> Term | None:
    return next((t for t in vocabulary if words.casefold() in map(str.casefold, (t.name, *t.paraphrases))), None)


def _listed_name(vocabulary: Sequence[Term], words: str) -> str:
    term = find_term(vocabulary, words)
    return term.name if term else words


def _check_lengths(model: TextToImage, request: Request) -> None:
    """A name that the text encoder cuts off would be erased and audited only in part."""
    limit = model.prompt_length - TEMPLATE_TOKENS
    names = request.concept, request.replace_with, request.general_term, *request.keep, *request.paraphrases
    for name in filter(None, names):
        if (length := len(model.word_ids(name))) > limit:
            raise InputError(f"'{name:.40}' is {length} tokens long; this model's limit for a name is {limit}")


def _nearness(model: TextToImage, name: str, terms: Sequence[Term]) -> dict[str, float]:
    meanings = model.meanings([f"a picture of {words}" for words in (name, *(term.name for term in terms))])
    meanings = F.normalize(meanings - meanings.mean(dim=0))  # what all prompts share would swamp the rest
    return dict(zip((term.name for term in terms), (meanings[1:] @ meanings[0]).tolist(), strict=True))


def _nearest_family(ranked: Sequence[Term], nearness: dict[str, float]) -> Term:
    """The three nearest terms vote, since one alone is easily a fluke. A close match outvotes two loose ones."""
    voters = ranked[:3]
    return max(voters, key=lambda term: sum(nearness[v.name] ** 3 for v in voters if v.family == term.family))


def _kind(term: Term) -> Kind:
    return "style" if term.kind == "style" else "object"


def _mentions(text: str, words: str) -> bool:
    return f" {words.casefold()} " in f" {text.casefold()} "
