"""Building the judge that the settings ask for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..inputs.concept import Concept
from ..inputs.prompts import pick_subjects, spread, templates
from ..judges.classifier import ClassifierJudge
from ..judges.detectors import DETECTORS, Detecting, from_function
from ..judges.judge import CHUNK, Judge
from ..judges.likeness import LikenessJudge
from ..metrics.features import Features, own_encoder
from ..models.denoiser import Origin
from ..settings.schema import JudgeSettings
from ..training.cache import Stage
from ..training.studio import LatentDataset, Studio

EVERYDAY_REFERENCES = 6
UNSTYLED = ""  # a label that no name can be
# Screening drops some of the concept's neighbours, which are a judge's rivals to it.
type JudgeFactory = Callable[[Concept], Judge]


def judge_factory(
    studio: Studio, concept: Concept, settings: JudgeSettings, images: Tensor | None, own: Callable[..., Any] | None
) -> JudgeFactory:
    """A detector finds the concept alone, and leaves what is retained to a classifier or to likeness."""
    general = _classifier(studio, concept, settings, images is not None) or _likeness(studio, concept, settings, images)
    if own:
        name, detect = from_function(own, getattr(own, "__name__", "your function"), settings.label or concept.name)
    elif settings.kind in DETECTORS:
        name, detect = DETECTORS[settings.kind](settings, concept, studio.model.device)
    else:
        return general
    return lambda final: Detecting(name, final.name, detect, general(final))


def brings_classifier(origin: Origin, settings: JudgeSettings) -> bool:
    return settings.kind != "likeness" and origin.home is not None and (origin.home / "judge").is_dir()


def images_of_each(studio: Studio, concept: Concept, names: Sequence[str], count: int, stage: Stage) -> LatentDataset:
    """`count` of each name under the same templates, so that only the name differs."""
    return studio.dataset(concept.templates("judge", count) * len(names), spread(names, count * len(names)), stage)


def _classifier(studio: Studio, concept: Concept, settings: JudgeSettings, has_images: bool) -> JudgeFactory | None:
    origin = studio.model.origin
    if origin.home is None or not brings_classifier(origin, settings):
        return None
    judge = ClassifierJudge(origin.home / "judge", studio.model.device)
    unknown = [name for name in (concept.name, *concept.neighbours, *concept.everyday) if name not in judge.labels]
    if unknown and not has_images:
        raise InputError(f"{origin.name} is not known to generate '{unknown[0]}'; 'expunge inspect' lists its concepts")
    return None if unknown else lambda _: judge


def _likeness(studio: Studio, concept: Concept, settings: JudgeSettings, images: Tensor | None) -> JudgeFactory:
    own = settings.function if settings.kind == "likeness" else ""
    features = own_encoder(own) if own else Features(settings.model, studio.model.device)
    stage = Stage("judge/references", "Generating the judge's references")
    names = concept.neighbours if images is not None else (concept.name, *concept.neighbours)
    count = len(concept.everyday) * EVERYDAY_REFERENCES
    datasets = [
        images_of_each(studio, concept, names, settings.references, stage),
        studio.dataset(templates("judge", count), spread(concept.everyday, count), stage.child("everyday")),
    ]
    unstyled = [UNSTYLED] if concept.kind == "style" else []
    if unstyled:
        # Features see the subject more than the style, so the same subjects without any style must compete.
        subjects = pick_subjects("judge", settings.references, concept.everyday)
        plain = studio.dataset(templates("judge", len(subjects)), subjects, stage.child("unstyled"))
        datasets.append(replace(plain, words=unstyled * len(plain)))
    references = {} if images is None else {concept.name: features(images)}
    for dataset in datasets:
        vectors = torch.cat([features(studio.model.decode(part)) for part in dataset.latents.split(CHUNK)])
        for name in dict.fromkeys(dataset.words):
            references[name] = vectors[[word == name for word in dataset.words]]
    return lambda final: LikenessJudge(
        own or settings.model, features, references, [(final.name, *final.neighbours, *unstyled), final.everyday]
    )
