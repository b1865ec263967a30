"""Rebuild `demo-clip`: a small CLIP for scoring the demo's pictures. It shares no weights with the demo."""

import json
from pathlib import Path

import torch
import tyro
from torch import Tensor
from transformers import CLIPConfig, CLIPModel, CLIPTokenizer

from expunge.files import BUNDLED

from ..fitting import fit, seed_everything
from .captions import captions
from .pictures import FONT, SIZE, Studio, blur
from .text import LENGTH, lessons, token_ids

STEPS, BATCH = 900, 96


def build(font: Path = FONT, work: Path = Path("runs/recipe"), out: Path = BUNDLED / "demo-clip") -> None:
    work.mkdir(parents=True, exist_ok=True)
    seed_everything(0)
    studio, tokenizer = Studio(font), CLIPTokenizer.from_pretrained(BUNDLED / "demo/tokenizer")
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": LENGTH, "hidden_size": 64}
    text |= {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "pad")}
    vision = {"image_size": SIZE, "patch_size": 8, "hidden_size": 96}
    shared = {"intermediate_size": 160, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = CLIPModel(CLIPConfig(text_config=text | shared, vision_config=vision | shared, projection_dim=64))

    def loss() -> Tensor:
        batch = lessons(studio, BATCH)
        batch.pictures[::2] = blur(batch.pictures[::2], 0.6)  # as the autoencoder leaves them
        return model(token_ids(tokenizer, captions(batch)), 2 * batch.pictures - 1, return_loss=True).loss

    fit(model, loss, STEPS, 3e-3, work / "clip.pt")
    model.to(torch.float16).save_pretrained(out)
    tokenizer.save_pretrained(out)
    form = {"image_processor_type": "CLIPImageProcessor", "size": SIZE, "crop_size": SIZE}
    form |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (out / "preprocessor_config.json").write_text(json.dumps(form, indent=2) + "\n")
    (out / "NOTICE").write_bytes((BUNDLED / "demo/NOTICE").read_bytes().replace(b" and its judge were", b" was"))


if __name__ == "__main__":
    tyro.cli(build)
