"""Which of planning's first choices the model really generates, each as a thing of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..judges.images import Generated
from ..judges.judge import Judge
from ..judges.likeness import Regression
from ..training.distillation import distances
from .calibration import CONTROL_RATE
from .judges import JudgeMaker
from .references import References

RELIABLE = 0.7  # the share of a term's images that must be recognised as its own
SAME = 0.75  # the mean output for another label at which a term, left out, is that thing by another name
MISTAKEN = 0.25
MOST_LOOKALIKES, LOOKALIKE_SHARE = 6, 4  # this part of the everyday subjects


@dataclass(frozen=True)
class Screening:
    synonyms: Sequence[str]  # other names for the concept
    unreliable: Sequence[str]  # what gives nothing in particular, or the same as an earlier term
    generates: bool  # whether the concept's name or token gives the concept
    lookalikes: Sequence[str] = ()  # everyday subjects that belong among the neighbours


def screen(references: References, maker: JudgeMaker, kept: int) -> Screening:
    """The first `kept` neighbours are the user's, and stay."""
    concept, count = references.concept, references.settings.references
    fixed = concept.neighbours[:kept]
    if classifier := maker.classifier([concept.name, *concept.neighbours, *concept.everyday]):
        found = Screening([], [], True)
    else:
        encoder, sets = maker.first_encoder(concept), references.plain()
        given = maker.seen(encoder, [sets.pop(1)])[0] if references.user_images is not None else None
        found = _by_likeness(*maker.seen(encoder, sets), concept.name, fixed, given)
        if concept.replacement in found.unreliable:  # the user's choice, or there would be none yet
            found = replace(found, unreliable=[name for name in found.unreliable if name != concept.replacement])
        if found.generates:  # else the name's images show something else
            found = replace(found, lookalikes=_lookalikes(references, [*found.synonyms, *found.unreliable]))
    if not (judge := maker.detector(concept, classifier) if maker.has_detector else classifier):
        return found

    def rate(name: str, images: int) -> float:
        return _rate(judge, concept.name, references.of(name, images))

    ours = [name for name in references.rivals() if name not in fixed]
    synonyms = [name for name in ours if name in found.synonyms or rate(name, count) >= MISTAKEN]
    generates = references.user_images is None or rate(concept.name, 2 * count) >= CONTROL_RATE
    unreliable = [*found.unreliable, *(name for name in found.synonyms if name not in ours)]
    return Screening(synonyms, unreliable, generates, found.lookalikes)


def _lookalikes(references: References, gone: Sequence[str]) -> list[str]:
    """The subjects whose images lie nearest to the concept's, scene for scene.

    Under noise they cannot be told from it, so an attack falls back on them and the erasure then follows it there.
    """
    concept, count = references.concept, references.settings.references
    if concept.kind == "style":
        return []
    own = references.of(concept.name, 2 * count).latents[: count // 2]
    names = [name for name in concept.everyday if name not in gone]
    apart = {
        name: distances(references.of(name, count // 2, subject=True).latents, own).mean().item() for name in names
    }
    return sorted(names, key=apart.__getitem__)[: min(MOST_LOOKALIKES, len(names) // LOOKALIKE_SHARE)]


def _rate(judge: Judge, label: str, images: Generated) -> float:
    return replace(images, labels=[label] * len(images)).scored([judge]).rate.rate


def _by_likeness(
    features: Tensor, labels: Sequence[str], concept: str, fixed: Sequence[str], given: Tensor | None
) -> Screening:
    """Terms come in order of preference, after the concept. `given` has the features of the user's images."""
    names, synonyms, unreliable = list(dict.fromkeys(labels)), list[str](), list[str]()

    def fitted() -> Regression:
        rows = [row for row, label in enumerate(labels) if label not in (*synonyms, *unreliable)]
        return Regression(features[rows], [labels[row] for row in rows])

    for name in (name for name in reversed(names) if name not in (concept, *fixed, *unreliable)):
        regression = fitted()
        if (other := _same_as(regression, name)) == concept:
            synonyms.append(name)
        elif other in fixed:
            unreliable.append(name)
        elif other:
            # A term that gives a mixture covers each thing in it, and is covered by none of them.
            unreliable.append(max(name, other, key=names.index) if _same_as(regression, other) else other)
    regression = fitted()
    right = regression.each_left_out().argmax(dim=1)[:, None] == torch.arange(len(regression.labels))
    shares = (right * regression.targets).sum(dim=0) / regression.targets.sum(dim=0)
    unreliable += [name for name, share in zip(regression.labels, shares, strict=True) if share < RELIABLE]
    generates = given is None or (regression(given).argmax(dim=1) == 0).float().mean().item() >= CONTROL_RATE
    return Screening(synonyms[::-1], [name for name in unreliable if name not in (concept, *fixed)], generates)


def _same_as(regression: Regression, name: str) -> str | None:
    """The label that the name's images get when they are left out, if any."""
    rows = regression.targets[:, regression.labels.index(name)] > 0
    likest = regression.left_out(rows).mean(dim=0).max(dim=0)
    return regression.labels[int(likest.indices)] if likest.values >= SAME else None
