"""Rebuild the bundled `demo` model. Run again after an interruption, it goes on where it stopped."""

import json
import shutil
from pathlib import Path

import torch
import tyro
from diffusers import AutoencoderKL, StableDiffusionPipeline
from transformers import CLIPTokenizer, ResNetForImageClassification

from expunge.files import BUNDLED

from ..fitting import seed_everything
from .catalogue import ENTRIES
from .design import DEMO, SIBLING, WIDE
from .judge import train_judge
from .pictures import FONT, SIZE, Studio
from .text import train_text_encoder, train_tokenizer
from .unet import make_scheduler, train_unet
from .vae import train_vae

SHIPPED = BUNDLED / "demo"


def build(
    font: Path = FONT,
    work: Path = Path("runs/recipe"),
    out: Path | None = None,
    sibling: bool = False,
    wide: bool = False,
) -> None:
    """Train the demo model and its judge.

    Args:
        font: Noto Color Emoji, as in Debian's fonts-noto-color-emoji.
        work: Where training state is kept.
        out: The diffusers folder to write: the bundled model's, runs/sibling or runs/wide.
        sibling: Train a model of another width, embedding scale and prediction type, with no preset.
        wide: Give `demo` a text encoder as wide as Stable Diffusion's.
    """
    design = WIDE if wide else SIBLING if sibling else DEMO
    out = out or (SHIPPED if design is DEMO else Path("runs") / design.name)
    if not font.is_file():
        raise SystemExit(f"no font at {font}: install fonts-noto-color-emoji, or give --font")
    work.mkdir(parents=True, exist_ok=True)
    studio = Studio(font)
    if design is not DEMO:
        vae = AutoencoderKL.from_pretrained(SHIPPED / "vae").requires_grad_(False)
        judge = ResNetForImageClassification.from_pretrained(SHIPPED / "judge", dtype=torch.float32)
        tokenizer = CLIPTokenizer.from_pretrained(SHIPPED / "tokenizer")
    else:
        seed_everything(0)
        vae = train_vae(studio, work)
        seed_everything(0)
        judge = train_judge(studio, work)
        seed_everything(0)
        tokenizer = train_tokenizer(studio, work)
    seed_everything(0)
    encoder = train_text_encoder(studio, tokenizer, judge, design, work)
    seed_everything(0)
    unet = train_unet(studio, vae, tokenizer, encoder, design, work)

    silence_posterior(vae)
    # The text encoder stays in float32: transformers, unlike diffusers, loads a model in its stored precision.
    scheduler = make_scheduler(design)
    pipeline = StableDiffusionPipeline(
        vae.half(), encoder, tokenizer, unet.half(), scheduler, None, None, requires_safety_checker=False
    )
    pipeline.save_pretrained(out)
    if design.warm_start:
        shutil.copy(SHIPPED / "expunge.toml", out)
    judge.save_pretrained(out / "judge")
    form = {"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": SIZE}, "crop_pct": 1.0}
    form |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (out / "judge/preprocessor_config.json").write_text(json.dumps(form, indent=2) + "\n")
    (out / "concepts.json").write_text("[\n" + ",\n".join(map(json.dumps, concept_rows())) + "\n]\n")


@torch.no_grad()
def silence_posterior(vae: AutoencoderKL) -> None:
    """The UNet learns the posterior's mean. Tools that sample the posterior must get the same latents."""
    channels = vae.config.latent_channels
    vae.quant_conv.weight[channels:] = 0
    vae.quant_conv.bias[channels:] = -12


def concept_rows() -> list[dict[str, object]]:
    return [
        {
            "name": entry.name,
            "kind": entry.kind,
            "family": entry.family,
            "prompt": f"a fox in the style of {entry.name}" if entry.kind == "style" else f"a photo of a {entry.name}",
            "trained": entry.trained,
            "paraphrases": [entry.paraphrase],
        }
        for entry in ENTRIES
    ]


if __name__ == "__main__":
    tyro.cli(build)
