"""How good a model's ordinary images are: CLIP score, FID, KID and LPIPS."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError
from ..inputs.images import MIN_IMAGES, image_files, square, to_tensor
from ..inputs.prompt_lists import read_prompts, without_minors
from ..inputs.prompts import cycle, fill_each, spread, templates
from ..inputs.study import MAX_QUALITY, Quality
from ..judges.judge import CHUNK
from ..metrics import extra
from ..metrics.clip import Clip
from ..metrics.distances import frechet, kernel_distance
from ..metrics.features import Encoder, Features, own_encoder
from ..models.sampling import SampleBatch
from ..models.text_to_image import TextToImage
from ..plugins import is_plugin
from ..training.cache import Stage
from ..training.case import Case


class QualityMetrics:
    """Every model is given the same prompts and the same seeds."""

    def __init__(self, case: Case, settings: Quality) -> None:
        self.case, self.settings, self.device, count = case, settings, case.studio.model.device, settings.pictures
        if settings.prompts:
            self.prompts = cycle([each.text for each in without_minors(read_prompts(Path(settings.prompts)))], count)
        else:
            self.prompts = fill_each(templates("audit", count), spread(case.concept.everyday, count))
        self.clip = Clip(settings.clip, self.device) if settings.clip else None
        self.lpips = extra.lpips(self.device) if settings.lpips else None

    def __call__(self, model: TextToImage, label: str) -> dict[str, float]:
        latents = self._latents(model, label)
        features = self._features(model, latents, label)
        reference = self._reference()
        figures = {"FID": frechet(features, reference), "KID": kernel_distance(features, reference)}
        if clip := self.clip:
            figures["CLIP score"] = self._mean(
                lambda rows: clip.scores(model.decode(latents[rows]), self.prompts[rows])
            )
        if lpips := self.lpips:
            original = self.case.studio.model
            before = self._latents(original, "original")
            figures["LPIPS"] = self._mean(
                lambda rows: lpips(original.decode(before[rows]), model.decode(latents[rows]))
            )
        return figures

    @cached_property
    def encoder(self) -> Encoder:
        if (name := self.settings.features) == "inception":
            return extra.inception(self.device)
        return own_encoder(name) if is_plugin(name) else Features(name, self.device)

    def _reference(self) -> Tensor:
        """Real images, or the original's from other seeds. The original's own row then shows what chance gives."""
        model = self.case.studio.model
        if not self.settings.real:
            return self._features(model, self._latents(model, "reference", "reference"), "reference")

        def read() -> Tensor:
            if len(files := image_files(Path(self.settings.real), MAX_QUALITY)) < MIN_IMAGES:
                raise InputError(f"{self.settings.real} holds {len(files)} images; {MIN_IMAGES} are the least")
            parts = (files[rows] for rows in _chunks(len(files)))
            return torch.cat([self.encoder(to_tensor(square(f, model.image_size) for f in part)) for part in parts])

        return self.case.studio.cache.keep(Stage("quality/real"), read).cpu()

    def _latents(self, model: TextToImage, label: str, stream: str = "shared") -> Tensor:
        batch = SampleBatch.seeded(self.prompts, self.case.studio.cache.seed, "quality", stream)
        return self.case.studio.on(model).generate(batch, Stage("quality", f"Quality [{label}]", label))

    def _features(self, model: TextToImage, latents: Tensor, label: str) -> Tensor:
        def encode() -> Tensor:
            return torch.cat([self.encoder(model.decode(part)) for part in latents.split(CHUNK)])

        return self.case.studio.cache.keep(Stage("quality/features", variant=label), encode).cpu()

    def _mean(self, measure: Callable[[slice], Tensor]) -> float:
        return torch.cat([measure(rows) for rows in _chunks(len(self.prompts))]).mean().item()


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, count, CHUNK))
