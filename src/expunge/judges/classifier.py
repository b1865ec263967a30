"""Image classifiers. That which comes with a model is multi-label: every label can say no, so blobs match nothing."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForImageClassification

from ..errors import InputError
from ..metrics.features import Form
from ..models.loading import load_network


class Classifier:
    def __init__(self, source: str | Path, device: torch.device) -> None:
        network = load_network(AutoModelForImageClassification, source, trust_remote_code=False, dtype=torch.float32)
        self.network = network.to(device)
        self.multi_label = self.network.config.problem_type == "multi_label_classification"
        self.labels: dict[str, int] = {text: index for index, text in self.network.config.id2label.items()}
        self.form = Form.of(source, device)

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        return torch.cat([self.network(part).logits.cpu() for part in self.form.batches(images)])


class ClassifierJudge(Classifier):
    name = "the model's own classifier"

    def __init__(self, folder: Path, device: torch.device) -> None:
        super().__init__(folder, device)
        if not self.multi_label:
            raise InputError(f"the classifier in {folder} is not multi-label; use --judge.kind likeness")

    def scores(self, images: Tensor, labels: Sequence[str]) -> Tensor:
        return self.logits(images)[torch.arange(len(images)), [self.labels[label] for label in labels]]
