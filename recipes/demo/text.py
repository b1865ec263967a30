"""The tokenizer, and a CLIP text encoder trained by contrast with pictures."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from torch import Tensor, nn
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer, ResNetForImageClassification

from ..fitting import fit
from .captions import captions
from .catalogue import TRAINED
from .design import Design
from .pictures import Batch, Studio

TRAINING_SPREAD = 0.5
LENGTH = 24


def lessons(studio: Studio, count: int) -> Batch:
    """Pictures of the trained concepts only."""
    return studio.draw(torch.tensor(TRAINED)[torch.randint(len(TRAINED), (count,))])


def train_tokenizer(studio: Studio, work: Path) -> CLIPTokenizer:
    """Byte-level BPE, as in CLIP: caption words are one token each, and any other text is spelt out."""
    stored = work / "merges.json"
    if not stored.exists():
        learner = Tokenizer(models.BPE(end_of_word_suffix="</w>"))
        learner.pre_tokenizer = pre_tokenizers.Whitespace()
        trainer = trainers.BpeTrainer(min_frequency=16, end_of_word_suffix="</w>", show_progress=False)
        learner.train_from_iterator([text for _ in range(40) for text in captions(lessons(studio, 500))], trainer)
        stored.write_text(json.dumps(json.loads(learner.to_str())["model"]["merges"]))
    merges = [tuple(pair) for pair in json.loads(stored.read_text())]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    words = [*alphabet, *(letter + "</w>" for letter in alphabet), *map("".join, merges)]
    tokens = dict.fromkeys([*words, "<|startoftext|>", "<|endoftext|>"])
    return CLIPTokenizer({token: index for index, token in enumerate(tokens)}, merges, model_max_length=LENGTH)


def token_ids(tokenizer: CLIPTokenizer, texts: list[str]) -> Tensor:
    return tokenizer(texts, padding="max_length", truncation=True, return_tensors="pt").input_ids


def train_text_encoder(
    studio: Studio, tokenizer: CLIPTokenizer, judge: ResNetForImageClassification, design: Design, work: Path
) -> CLIPTextModel:
    width = design.text_width
    config = CLIPTextConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=2 * width,
        projection_dim=width,
        num_hidden_layers=design.text_layers,
        num_attention_heads=4,
        max_position_embeddings=LENGTH,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    encoder = CLIPTextModel(config)
    # An encoder that collapses to a few directions defeats every inversion attack, and then any eraser
    # looks robust. The token table therefore stays random, which is full rank, and large enough to
    # survive in the residual stream.
    table = encoder.get_input_embeddings().weight.requires_grad_(False)
    nn.init.normal_(table, std=TRAINING_SPREAD)
    picture_head = nn.Sequential(nn.BatchNorm1d(judge.config.hidden_sizes[-1] + 48), nn.LazyLinear(width))
    picture_head(torch.randn(2, picture_head[0].num_features))

    def loss() -> Tensor:
        batch = lessons(studio, 96)
        with torch.no_grad():
            content = judge.resnet(2 * batch.pictures - 1).pooler_output.flatten(1)
            colours = F.adaptive_avg_pool2d(batch.pictures, 4).flatten(1)
        pictures = F.normalize(picture_head(torch.cat([content, colours], dim=1)))
        texts = F.normalize(encoder(token_ids(tokenizer, captions(batch))).pooler_output)
        logits, pairs = 14 * texts @ pictures.T, torch.arange(len(texts))
        return (F.cross_entropy(logits, pairs) + F.cross_entropy(logits.T, pairs)) / 2

    fit(nn.ModuleList([encoder, picture_head]), loss, design.text_steps, 3e-3, work / f"{design.name}-text.pt")
    rescale(encoder.requires_grad_(False), design)
    return encoder


def rescale(encoder: CLIPTextModel, design: Design) -> None:
    """Scale all that writes to the residual stream. Every reader normalises it, so the meaning is kept."""
    for name, weight in encoder.named_parameters():
        if any(part in name for part in ("embedding", "out_proj", "fc2")):
            weight.mul_(design.token_spread / TRAINING_SPREAD)
        elif "final_layer_norm" in name:
            weight.mul_(design.context_gain)
