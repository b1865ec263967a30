"""From the user's words to a full concept: its kind, general term, neighbours and everyday subjects."""

import random
import re
from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..inputs.concept import KIN, STRANGERS, Concept, ConceptRequest, Kind, caption
from ..inputs.prompts import SLOT
from ..inputs.sensitive import is_sexual, may_compose, refuse_joined
from ..inputs.variations import ATTRIBUTES, PERSONAL_ATTRIBUTES
from ..inputs.vocabulary import Term
from ..models.text_to_image import TextToImage
from ..training.cache import Stage
from ..training.resemblance import resemblance
from ..training.studio import Studio

EVERYDAY, BYSTANDERS, DESCRIPTIONS = 24, 48, 6
SPARE = 3  # more terms of each group than are needed, since screening drops some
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
    trusted: bool = True,
) -> Concept:
    """A first choice, which is then screened.

    `erased` names all that the run removes, and `barred` what other takedowns did. A `trusted` vocabulary is the
    model's own, and any other may hold terms that it does not know.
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

    dropped = {words.casefold() for words in request.drop}
    others = [t for t in vocabulary if t.trained and t.harmless and t.name.casefold() not in dropped]
    others = [t for t in others if not any(_mentions(t.name, words) for words in (*gone, *paraphrases))]
    # A member of an erased family is the concept too.
    others = [t for t in others if t.family.casefold() not in map(str.casefold, gone)]
    others = others if trusted else _whole_words(model, others)
    if not others:
        raise InputError(f"the model's concepts.json lists too few concepts beside '{name}'")
    given = None if images is None else model.encode(images[::2])  # the eraser's half
    kind = request.kind or (_kind(listed) if listed else _guess_kind(studio, name, others, given))
    alike = {term.name: term for term in others if _kind(term) == kind} or {term.name: term for term in others}
    form = caption(kind, "judge")
    samples = _samples(studio, form, name) if given is None else given
    nearness = resemblance(model, samples, {words: form.replace(SLOT, words) for words in alike})
    ranked = [alike[words] for words in nearness]
    nearest = listed or _nearest_family(ranked, nearness)
    kin = [term.name for term in ranked if term.family == nearest.family]
    # Erasure works on looks, so it threatens a rose for being red as it does a bus for being a vehicle.
    strangers = [term.name for term in ranked[: len(ranked) // 4] if term.family != nearest.family]
    spare = 0 if trusted else SPARE
    neighbours = [*keep, *kin[:KIN], *strangers[:STRANGERS], *kin[KIN:][:spare], *strangers[STRANGERS:][:spare]]

    # One order for the whole vocabulary, so that no subject that one concept retains is another's everyday subject.
    subjects = [term for term in vocabulary if term.trained and term.kind != "style"]
    random.Random(0).shuffle(subjects)
    unrelated = {term.name for term in others if term.family != nearest.family} - set(neighbours)
    everyday, bystanders = ([t.name for t in half if t.name in unrelated] for half in (subjects[::2], subjects[1::2]))
    if not (neighbours and everyday and bystanders):
        raise InputError(f"the model's concepts.json lists too few concepts beside '{name}'")
    families = [term.family for term in (nearest, *([] if trusted else ranked[:KIN]))]
    families = [each for each in families if may_compose(each, sexual) and each.casefold() not in dropped]
    general = request.general_term or _general_term(model, samples, form, families, [] if trusted else list(nearness))
    return Concept(
        name=name,
        kind=kind,
        general_term=general,
        replacement=chosen or "",  # else chosen once the neighbours are screened
        neighbours=tuple(dict.fromkeys(neighbours)),
        paraphrases=tuple(words for words in paraphrases if words.casefold() not in dropped),
        aliases=tuple(words for words in paraphrases if words in (request.concept, *request.paraphrases)),
        bystanders=tuple(bystanders[:BYSTANDERS]),
        everyday=tuple(everyday[: EVERYDAY + 4 * spare]),
        sexual=sexual,
        person=nearest.kind == "identity" and not sexual,
        dropped=request.drop,
    )


def describe(model: TextToImage, concept: Concept, samples: Tensor) -> list[str]:
    """The phrases without its name under which the model best denoises the concept's images."""
    attributes = [each.strip() for each in (PERSONAL_ATTRIBUTES if concept.person else ATTRIBUTES)]
    known = [each for each in attributes if _is_whole(model, each)] or attributes
    phrases = [f"{each} {concept.general_term}" for each in known]
    phrases = [each for each in phrases if may_compose(each, concept.sexual) and not _mentions(each, concept.name)]
    prompts = {each: concept.caption("judge").replace(SLOT, each) for each in phrases}
    return list(resemblance(model, samples, prompts))[:DESCRIPTIONS] if prompts else []


def find_term(vocabulary: Sequence[Term], words: str) -> Term | None:
    return next((t for t in vocabulary if words.casefold() in map(str.casefold, (t.name, *t.paraphrases))), None)


def _listed_name(vocabulary: Sequence[Term], words: str) -> str:
    term = find_term(vocabulary, words)
    return term.name if term else words


def _check_lengths(model: TextToImage, request: ConceptRequest) -> None:
    """A name that the text encoder cuts off would be erased and audited only in part."""
    limit = model.prompt_length - TEMPLATE_TOKENS
    names: tuple[str | None, ...] = (
        request.concept,
        request.replace_with,
        request.general_term,
        *request.keep,
        *request.paraphrases,
    )
    names += request.descriptions
    for name in filter(None, names):
        if (length := len(model.word_ids(name))) > limit:
            raise InputError(f"'{name:.40}' is {length} tokens long; this model's limit for a name is {limit}")


def _whole_words(model: TextToImage, terms: Sequence[Term]) -> list[Term]:
    """A word that the tokenizer must spell out was rare in training, so the model is unlikely to know it."""
    known = [term for term in terms if _is_whole(model, term.name)]
    return known if len(known) >= EVERYDAY else list(terms)


def _is_whole(model: TextToImage, words: str) -> bool:
    return len(model.word_ids(words)) <= len(re.findall(r"\w+|[^\w\s]", words))


def _samples(studio: Studio, form: str, name: str) -> Tensor:
    stage = Stage(f"planning/samples/{form}", "Generating the concept")
    return studio.dataset([form] * SAMPLES, [name] * SAMPLES, stage).latents


def _guess_kind(studio: Studio, name: str, terms: Sequence[Term], given: Tensor | None) -> Kind:
    """An image shows both a subject and a style, so the words' meaning counts as much as the images."""
    if _mentions(name, "style"):
        return "style"
    model, samples = studio.model, _samples(studio, SLOT, name) if given is None else given
    looks = resemblance(model, samples, {t.name: caption(_kind(t), "judge").replace(SLOT, t.name) for t in terms})
    meanings = model.meanings([f"a picture of {words}" for words in (name, *(term.name for term in terms))])
    meanings = F.normalize(meanings - meanings.mean(dim=0))  # what all prompts share would swamp the rest
    cosines = zip(terms, (meanings[1:] @ meanings[0]).tolist(), strict=True)
    return _kind(_nearest_family(terms, {term.name: each + looks.get(term.name, 0) for term, each in cosines}))


def _general_term(
    model: TextToImage, samples: Tensor, form: str, families: Sequence[str], ranked: Sequence[str]
) -> str:
    """The first family whose name brings the model nearer to the concept than the median of the `ranked` terms does."""
    if not ranked:
        return next(iter(families), ANYTHING)
    median, known = ranked[len(ranked) // 2], [each for each in families if _is_whole(model, each)]
    order = list(resemblance(model, samples, {each: form.replace(SLOT, each) for each in (*known, median)}))
    return next((each for each in known if order.index(each) <= order.index(median)), ANYTHING)


def _nearest_family(terms: Sequence[Term], nearness: dict[str, float]) -> Term:
    """The three nearest terms vote, since one alone is easily a fluke. A close match outvotes two loose ones."""
    voters = sorted(terms, key=lambda term: -nearness[term.name])[:3]
    return max(voters, key=lambda term: sum(nearness[v.name] ** 3 for v in voters if v.family == term.family))


def _kind(term: Term) -> Kind:
    return "style" if term.kind == "style" else "object"


def _mentions(text: str, words: str) -> bool:
    return f" {words.casefold()} " in f" {text.casefold()} "
