"""MACE (Lu et al., 2024): clear the concept from the words round it, turn attention away from it, then fuse."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..checkpoints.edit import Weights
from ..inputs.images import read_masked
from ..inputs.prompts import fill, fill_each, spread, templates
from ..models.attention import attention_maps
from ..models.text_to_image import TextToImage
from ..settings.schema import Settings
from ..training.cache import Stage
from ..training.case import Case
from ..training.cost import Cost, Work, generating
from ..training.loop import Step, Tensors
from ..training.studio import LatentDataset
from ..training.update import Update
from .closed_form import aligned, remap, through
from .erasure import Erasure, Method

TEMPLATES, KEPT_PROMPTS = 30, 256
TIMES = 1000  # from which one is drawn
WINDOW, STEEPNESS = 0.1, 50  # of the timesteps' density, in shares of the schedule


def erase(cases: Sequence[Case]) -> Erasure:
    model, ridge = cases[0].studio.model, cases[0].settings.mace.ridge
    original = model.key_values()
    pairs = [pair for case in cases for pair in _surroundings(case)]
    inputs, guides = (torch.cat(side) for side in zip(*pairs, strict=True))
    kept = _kept(cases, len(inputs))
    refined = remap(original, inputs, through(original, guides), kept, ridge)

    contexts = [_rows(model, fill(_forms(case), case.concept.name)) for case in cases]
    outputs = [
        through(_with_lora(case, model.with_edit(refined)), rows) for case, rows in zip(cases, contexts, strict=True)
    ]
    wanted = {name: torch.cat([each[name] for each in outputs]) for name in refined}
    return Erasure(remap(refined, torch.cat(contexts), wanted, kept, ridge))


def _rows(model: TextToImage, prompts: Sequence[str]) -> Tensor:
    return model.condition(prompts).tokens.flatten(0, 1)


def _forms(case: Case) -> list[str]:
    return case.concept.templates("eraser", TEMPLATES)


def _surroundings(case: Case) -> list[tuple[Tensor, Tensor]]:
    """The positions after the name, padding included, each with the same position after the replacement."""
    model, concept, forms, pairs = case.studio.model, case.concept, _forms(case), []
    guides = model.condition(fill(forms, concept.replacement)).tokens
    for trigger in case.triggers:
        triggered = model.soft_condition(forms, [trigger] * len(forms)).tokens
        for form, own, guide in zip(forms, triggered, guides, strict=True):
            slot = model.slot_position(form)
            pairs.append(aligned(own, slot + model.length(trigger), guide, slot + model.length(concept.replacement)))
    return pairs


def _kept(cases: Sequence[Case], erased: int) -> Tensor:
    """Rows to preserve, scaled so that each set weighs as the settings say against `erased` rows."""
    rows = []
    for case in cases:
        concept, settings = case.concept, case.settings.mace
        general = fill_each(templates("eraser", KEPT_PROMPTS), spread(concept.bystanders, KEPT_PROMPTS))
        domain = fill_each(concept.templates("eraser", KEPT_PROMPTS), spread(concept.neighbours, KEPT_PROMPTS))
        for prompts, weight in ((general, settings.general_weight), (domain, settings.domain_weight)):
            contexts = _rows(case.studio.model, prompts)
            rows.append(contexts * (weight * erased / len(contexts) / len(cases)) ** 0.5)
    return torch.cat(rows)


def _with_lora(case: Case, refined: TextToImage) -> Weights:
    settings, update = case.settings.mace, Update.lora(refined, "key-value", 1)
    dataset, masks = _masked(case)
    shares = torch.arange(TIMES) / TIMES - settings.time
    odds = (STEEPNESS * (shares + WINDOW)).sigmoid() - (STEEPNESS * (shares - WINDOW)).sigmoid()

    def loss(tensors: Tensors, step: Step) -> Tensor:
        row = step.index % len(dataset)
        times = (torch.multinomial(odds, 1, generator=step.generator).to(refined.device) + 0.5) / TIMES
        own, end = _positions(case, dataset[[row]])
        maps = _maps(refined.with_edit(update.edit(tensors)), dataset[[row]], times, step)
        inside = (F.adaptive_max_pool2d(masks[row], each.shape[1:3])[..., None] * each for each in maps)
        return torch.stack([torch.cat([each[..., own], each[..., end:]], dim=-1).norm() for each in inside]).sum()

    stage = Stage("mace", "Turning attention away")
    tensors = case.studio.training(update.start(), loss, settings.steps, settings.rate, stage).finish()
    return refined.with_edit(update.edit(tensors)).key_values()


def _masked(case: Case) -> tuple[LatentDataset, Tensor]:
    """Images of the concept, and where in each it lies. A style lies everywhere."""
    model, concept, settings = case.studio.model, case.concept, case.settings.mace
    if settings.masks:
        images, given = read_masked(Path(settings.masks).expanduser(), model.image_size)
        dataset = LatentDataset(
            model.encode(images), [concept.caption("eraser")] * len(images), [concept.name] * len(images)
        )
        return dataset, given.to(model.device)
    dataset, masks = case.dataset("eraser", settings.pictures), []
    times = torch.tensor([0.5], device=model.device)
    for row in range(len(dataset)):
        maps = _maps(model, dataset[[row]], times, Step.seeded(case.studio.cache.seed, "mace/masks", row))
        looks = [each[..., _positions(case, dataset[[row]])[0]].mean(dim=(0, 3))[None, None] for each in maps]
        heat = torch.cat([F.interpolate(each / each.mean(), model.latent_shape[1:]) for each in looks]).mean(dim=0)
        masks.append(((heat > 1) | (concept.kind == "style")).float())
    return dataset, torch.stack(masks)


def _maps(model: TextToImage, image: LatentDataset, times: Tensor, step: Step) -> list[Tensor]:
    noisy = model.add_noise(image.latents, step.noise(model, 1)[0], times)
    return [each[0] for each in attention_maps(model, noisy, times, model.condition(image.prompts))]


def _positions(case: Case, image: LatentDataset) -> tuple[slice, int]:
    """Those of the name, and that of the prompt's end."""
    model = case.studio.model
    slot = model.slot_position(image.templates[0])
    return slice(slot, slot + model.length(case.concept.name)), 1 + model.length(image.prompts[0])


def cost(settings: Settings) -> Cost:
    return Cost(generating(settings.mace.pictures, settings.sampling.steps) + Work(0, settings.mace.steps))


METHOD = Method(erase, ("mace",), cost)
