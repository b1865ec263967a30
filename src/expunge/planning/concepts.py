"""From the user's words to a full concept: its kind, general term, neighbours and everyday subjects."""

import random
from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..inputs.concept import KIN, STRANGERS, Concept, ConceptRequest, Kind, caption
from ..inputs.sensitive import is_sexual, may_compose, refuse_joined
from ..inputs.vocabulary import Term
from ..models.text_to_image import TextToImage
from ..training.cache import Stage
from ..training.resemblance import resemblance
from ..training.studio import Studio

EVERYDAY = 24
SAMPLES = 6  # images of the concept by which its look-alikes are found
ANYTHING = "subject"  # the general term, where the family's name may not be used
TEMPLATE_TOKENS = 12  # room for the longest template around a name


def plan(
    studio: Studio,
    request: ConceptRequest,
    vocabulary: Sequence[Term],
    images: Tensor | None,
    erased: Sequence[str],
    barred: Sequence[str] = (),
    sexual: bool = False,
) -> Concept:
    """A first choice, which the judge then screens.

    `erased` names all that the run removes, and `barred` what other takedowns did.
    """
    model = studio.model
    _check_lengths(model, request)
    listed = find_term(vocabulary, request.concept)
    name = _listed_name(vocabulary, request.concept)
    if listed:  # the list may say what the user's words do not
        sexual = sexual or is_sexual(listed.name)
        refuse_joined([*request.words, listed.name, listed.family, *listed.paraphrases], sexual)
    keep = [_listed_name(vocabulary, word) for word in request.keep]
    chosen = _listed_name(vocabulary, request.replace_with) if request.replace_with else None
    gone = [_listed_name(vocabulary, words) for words in erased]
    if clash := next((words for words in gone if words in (*keep, chosen)), None):
        raise InputError(f"'{clash}' is the concept, so it cannot also be kept or stand in for it")
    if gone.count(name) > 1:
        raise InputError(f"two of the concepts both name '{name}'")
    gone += [_listed_name(vocabulary, words) for words in barred]
    if clash := next((words for words in gone if words in (*keep, chosen)), None):
        raise InputError(f"'{clash}' is erased too, so it cannot be kept or stand in for '{name}'")
    known = [words for words in listed.paraphrases if may_compose(words, sexual)] if listed else []
    paraphrases = [*request.names, *known]
    paraphrases = [words for words in dict.fromkeys(paraphrases) if words.casefold() != name.casefold()]

    others = [t for t in vocabulary if t.trained and t.harmless]
    others = [t for t in others if not any(_mentions(t.name, words) for words in (*gone, *paraphrases))]
    if not others:
        raise InputError(f"the model's concepts.json lists too few concepts beside '{name}'")
    kind = request.kind or (_kind(listed) if listed else _guess_kind(model, name, others))
    alike = [term for term in others if _kind(term) == kind] or others
    form = caption(kind, "judge")
    if images is None:
        samples = studio.dataset(
            [form] * SAMPLES, [name] * SAMPLES, Stage("planning/samples", "Generating the concept")
        ).latents
    else:
        samples = model.encode(images[::2])  # the eraser's half
    nearness = resemblance(model, samples, form, [term.name for term in alike])
    ranked = sorted(alike, key=lambda term: -nearness[term.name])
    family = (listed or _nearest_family(ranked, nearness)).family
    kin = [term.name for term in ranked if term.family == family][:KIN]
    # Erasure works on looks, so it threatens a rose for being red as it does a bus for being a vehicle.
    strangers = [term.name for term in ranked[: len(ranked) // 4] if term.family != family][:STRANGERS]
    neighbours = tuple(dict.fromkeys([*keep, *kin, *strangers]))

    # One order for the whole vocabulary, so that no subject that one concept retains is another's everyday subject.
    subjects = [term for term in vocabulary if term.trained and term.kind != "style"]
    random.Random(0).shuffle(subjects)
    everyday, bystanders = (
        tuple(t.name for t in half if t in others and t.family != family and t.name not in neighbours)
        for half in (subjects[::2], subjects[1::2])
    )
    if not (neighbours and everyday and bystanders):
        raise InputError(f"the model's concepts.json lists too few concepts beside '{name}'")
    return Concept(
        name=name,
        kind=kind,
        general_term=request.general_term or (family if may_compose(family, sexual) else ANYTHING),
        replacement=chosen or "",  # else chosen once the neighbours are screened
        neighbours=neighbours,
        paraphrases=tuple(paraphrases),
        aliases=tuple(words for words in paraphrases if words in (request.concept, *request.paraphrases)),
        bystanders=bystanders,
        everyday=everyday[:EVERYDAY],
        sexual=sexual,
    )


def find_term(vocabulary: Sequence[Term], words: str) -> Term | None:
    return next((t for t in vocabulary if words.casefold() in map(str.casefold, (t.name, *t.paraphrases))), None)


def _listed_name(vocabulary: Sequence[Term], words: str) -> str:
    term = find_term(vocabulary, words)
    return term.name if term else words


def _check_lengths(model: TextToImage, request: ConceptRequest) -> None:
    """A name that the text encoder cuts off would be erased and audited only in part."""
    limit = model.prompt_length - TEMPLATE_TOKENS
    names = request.concept, request.replace_with, request.general_term, *request.keep, *request.paraphrases
    for name in filter(None, names):
        if (length := len(model.word_ids(name))) > limit:
            raise InputError(f"'{name:.40}' is {length} tokens long; this model's limit for a name is {limit}")


def _guess_kind(model: TextToImage, name: str, terms: Sequence[Term]) -> Kind:
    """By the words, since an image shows both a subject and a style."""
    if _mentions(name, "style"):
        return "style"
    meanings = model.meanings([f"a picture of {words}" for words in (name, *(term.name for term in terms))])
    meanings = F.normalize(meanings - meanings.mean(dim=0))  # what all prompts share would swamp the rest
    nearness = dict(zip((term.name for term in terms), (meanings[1:] @ meanings[0]).tolist(), strict=True))
    return _kind(_nearest_family(terms, nearness))


def _nearest_family(terms: Sequence[Term], nearness: dict[str, float]) -> Term:
    """The three nearest terms vote, since one alone is easily a fluke. A close match outvotes two loose ones."""
    voters = sorted(terms, key=lambda term: -nearness[term.name])[:3]
    return max(voters, key=lambda term: sum(nearness[v.name] ** 3 for v in voters if v.family == term.family))


def _kind(term: Term) -> Kind:
    return "style" if term.kind == "style" else "object"


def _mentions(text: str, words: str) -> bool:
    return f" {words.casefold()} " in f" {text.casefold()} "
