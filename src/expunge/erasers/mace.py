"""MACE (Lu et al., 2024): clear the concept from the words round it, turn attention away from it, then fuse."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..checkpoints.edit import Edit
from ..inputs.pictures import read_masked
from ..inputs.prompts import fill, fill_each, spread, templates
from ..models.attention import attention_maps
from ..models.text_to_image import TextToImage
from ..training.bank import Bank
from ..training.case import Case
from ..training.loop import Step, Tensors, Training
from ..training.update import Update
from .closed_form import aligned, remap, through
from .erasure import Erasure

TEMPLATES, KEPT_PROMPTS = 30, 256
WINDOW, STEEPNESS = 0.1, 50  # of the timesteps' density, in shares of the schedule


def erase(cases: Sequence[Case]) -> Erasure:
    model, ridge = cases[0].studio.model, cases[0].settings.mace.ridge
    original = model.key_values()
    pairs = [pair for case in cases for pair in _surroundings(case)]
    inputs, guides = (torch.cat(side) for side in zip(*pairs, strict=True))
    kept = _kept(cases, len(inputs))
    refined = remap(original, inputs, through(original, guides), kept, ridge)

    contexts = [_rows(model, fill(_forms(case), case.concept.name)) for case in cases]
    outputs = [through(_lora(case, model.with_edit(refined)), rows) for case, rows in zip(cases, contexts, strict=True)]
    wanted = {name: torch.cat([each[name] for each in outputs]) for name in refined}
    return Erasure(remap(refined, torch.cat(contexts), wanted, kept, ridge))


def _rows(model: TextToImage, prompts: Sequence[str]) -> Tensor:
    return model.attended(model.condition(prompts)).flatten(0, 1)


def _forms(case: Case) -> list[str]:
    return case.concept.templates("eraser", TEMPLATES)


def _surroundings(case: Case) -> list[tuple[Tensor, Tensor]]:
    """The positions after the name, padding included, each with the same position after the replacement."""
    model, concept, forms, pairs = case.studio.model, case.concept, _forms(case), []
    guides = model.attended(model.condition(fill(forms, concept.replacement)))
    for call in case.calls:
        called = model.attended(model.soft_condition(forms, [call] * len(forms)))
        for form, own, guide in zip(forms, called, guides, strict=True):
            slot = model.slot_position(form)
            pairs.append(aligned(own, slot + model.length(call), guide, slot + model.length(concept.replacement)))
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


def _lora(case: Case, refined: TextToImage) -> Edit:
    settings, matrices, (bank, masks) = case.settings.mace, refined.key_values(), _masked(case)
    update = Update.lora(refined, matrices.__contains__, 1)
    shares = torch.arange(refined.timesteps) / refined.timesteps - settings.time
    odds = (STEEPNESS * (shares + WINDOW)).sigmoid() - (STEEPNESS * (shares - WINDOW)).sigmoid()

    def loss(tensors: Tensors, step: Step) -> Tensor:
        row = step.index % len(bank)
        times = torch.multinomial(odds, 1, generator=step.generator).to(refined.device)
        own, end = _positions(case, bank[[row]])
        maps = _maps(refined.with_edit(update.merged(tensors)), bank[[row]], times, step)
        inside = (F.adaptive_max_pool2d(masks[row], each.shape[1:3])[..., None] * each for each in maps)
        return torch.stack([torch.cat([each[..., own], each[..., end:]], dim=-1).norm() for each in inside]).sum()

    steps, stage, workspace = settings.steps, "Turning attention away", case.studio.workspace
    training = Training(
        refined, update.start(), loss, steps=steps, rate=settings.rate, workspace=workspace, stage=stage
    )
    return update.merged(training.finish(), torch.float32)


def _masked(case: Case) -> tuple[Bank, Tensor]:
    """Pictures of the concept, and where in each it lies. A style lies everywhere."""
    model, concept, settings = case.studio.model, case.concept, case.settings.mace
    if settings.masks:
        pictures, given = read_masked(Path(settings.masks).expanduser(), model.picture_size)
        bank = Bank(model.encode(pictures), [concept.caption("eraser")] * len(pictures), [concept.name] * len(pictures))
        return bank, given.to(model.device)
    bank, masks = case.gallery("eraser", settings.pictures), []
    times = torch.tensor([model.timesteps // 2], device=model.device)
    for row in range(len(bank)):
        maps = _maps(model, bank[[row]], times, Step.seeded(case.studio.workspace.seed, "masks", row))
        looks = [each[..., _positions(case, bank[[row]])[0]].mean(dim=(0, 3))[None, None] for each in maps]
        heat = torch.cat([F.interpolate(each / each.mean(), model.latent_shape[1:]) for each in looks]).mean(dim=0)
        masks.append(((heat > 1) | (concept.kind == "style")).float())
    return bank, torch.stack(masks)


def _maps(model: TextToImage, picture: Bank, times: Tensor, step: Step) -> list[Tensor]:
    noisy = model.add_noise(picture.latents, step.noise(model, 1)[0], times)
    return [each[0] for each in attention_maps(model, noisy, times, model.condition(picture.prompts))]


def _positions(case: Case, picture: Bank) -> tuple[slice, int]:
    """Those of the name, and that of the prompt's end."""
    model = case.studio.model
    slot = model.slot_position(picture.templates[0])
    return slice(slot, slot + model.length(case.concept.name)), 1 + model.length(picture.prompts[0])
