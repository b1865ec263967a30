"""A multi-label classifier that comes with a model. Every label can say no, so blobs match nothing."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForImageClassification

from ..errors import InputError
from ..metrics.features import BATCH, prepare
from ..models.loading import load_network


class ClassifierJudge:
    name = "the model's own classifier"

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.network = load_network(AutoModelForImageClassification, folder, trust_remote_code=False).to(device)
        if self.network.config.problem_type != "multi_label_classification":
            raise InputError(f"the classifier in {folder} is not multi-label; use --judge.kind likeness")
        self.labels: dict[str, int] = self.network.config.label2id
        form = json.loads((folder / "preprocessor_config.json").read_bytes())
        self.form = form["size"]["shortest_edge"], form["image_mean"], form["image_std"], device

    @torch.no_grad()
    def scores(self, pictures: Tensor, labels: Sequence[str]) -> Tensor:
        logits = torch.cat([self.network(prepare(part, *self.form)).logits.cpu() for part in pictures.split(BATCH)])
        return logits[torch.arange(len(pictures)), [self.labels[label] for label in labels]]
