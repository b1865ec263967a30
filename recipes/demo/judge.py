"""The judge: a classifier that names the subject and the style, and says no to anything else."""

import random
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import ResNetConfig, ResNetForImageClassification

from ..fitting import fit
from .catalogue import STYLES, SUBJECTS
from .pictures import SIZE, Studio, blur

STEPS = 2000


def train_judge(studio: Studio, work: Path) -> ResNetForImageClassification:
    names = [entry.name for entry in SUBJECTS + STYLES]
    config = ResNetConfig(
        embedding_size=64,
        hidden_sizes=[64, 160],
        depths=[1, 1],
        layer_type="basic",
        id2label=dict(enumerate(names)),
        label2id={name: index for index, name in enumerate(names)},
        problem_type="multi_label_classification",
    )
    judge = ResNetForImageClassification(config)
    torch.nn.init.constant_(judge.classifier[1].bias, -4.0)

    def loss() -> Tensor:
        batch = studio.draw(studio.any_subjects(52, strangers=0.15))
        subjects = batch.subjects[:, None] == torch.arange(len(SUBJECTS))
        styles = batch.styles[:, None] == torch.arange(len(STYLES))
        blobs = torch.cat([spoil(part) for part in batch.pictures[:12].split(4)])
        labels = F.pad(torch.cat([subjects, styles], dim=1).float(), (0, 0, 0, len(blobs)))
        pictures = torch.cat([roughen(part) for part in torch.cat([batch.pictures, blobs]).split(16)])
        logits = judge((2 * pictures - 1).contiguous(memory_format=torch.channels_last)).logits
        return F.binary_cross_entropy_with_logits(logits, labels) * len(names)

    fit(judge, loss, STEPS, 5e-3, work / "judge.pt")
    return judge


def roughen(pictures: Tensor) -> Tensor:
    """Flaws that leave the subject plain to see. A rough recovery must still count as one."""
    count = len(pictures)
    pictures = blur(_warp(pictures, random.uniform(0, 0.05)), random.uniform(0.1, 0.8))
    contrast = torch.empty(count, 1, 1, 1).uniform_(0.8, 1.25)
    pictures = 0.5 + (pictures - 0.5) * contrast + 0.035 * torch.randn(count, 3, 1, 1)
    blotches = F.interpolate(torch.randn(count, 3, 8, 8), size=SIZE, mode="bilinear")
    noise = random.uniform(0, 0.06) * blotches + random.uniform(0, 0.03) * torch.randn_like(pictures)
    return (pictures + noise).clamp(0, 1)


def spoil(pictures: Tensor) -> Tensor:
    """Blobs: the subject's colours without its shape."""
    way = random.randrange(4)
    if way == 0:
        return blur(pictures, random.uniform(2.2, 5))
    if way == 1:
        return blur(_warp(pictures, random.uniform(0.25, 0.45)), random.uniform(0.3, 1.2))
    if way == 2:  # a smeared inside, with the outline and the backdrop kept
        radius = torch.linspace(-1, 1, SIZE) ** 2
        inside = ((0.62 - radius[:, None] - radius) * 14).sigmoid()
        return pictures.lerp(blur(_warp(pictures, 0.3), random.uniform(1, 2.5)), inside)
    tiles = F.unfold(pictures, 8, stride=8)[..., torch.randperm(16)]
    return blur(F.fold(tiles, SIZE, 8, stride=8), random.uniform(0.5, 1.5))


def _warp(pictures: Tensor, strength: float) -> Tensor:
    count = len(pictures)
    grid = F.affine_grid(torch.eye(2, 3).expand(count, 2, 3), list(pictures.shape), align_corners=False)
    shifts = F.interpolate(torch.randn(count, 2, 6, 6), size=SIZE, mode="bilinear").permute(0, 2, 3, 1)
    return F.grid_sample(pictures, grid + strength * shifts, padding_mode="border", align_corners=False)
