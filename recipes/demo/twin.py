"""Train the twin: `demo` as it would be had its UNet never seen four of its concepts.

No erasure can do better than never learning, so what an attack achieves on the twin is its floor.
"""

import shutil
from pathlib import Path

import tyro
from diffusers import AutoencoderKL
from transformers import CLIPTextModel, CLIPTokenizer

from expunge.files import BUNDLED
from expunge.models.devices import choose_device
from expunge.settings.schema import Hardware

from ..fitting import seed_everything
from .design import TWIN
from .pictures import FONT, Studio
from .unet import train_unet

DEMO = BUNDLED / "demo"


def build(font: Path = FONT, work: Path = Path("runs/recipe"), out: Path = Path("runs/twin")) -> None:
    """Run again after an interruption, it goes on where it stopped.

    Args:
        font: Noto Color Emoji, as in Debian's fonts-noto-color-emoji.
        work: Where training state is kept.
        out: The diffusers folder to write. All but its UNet is `demo`'s.
    """
    work.mkdir(parents=True, exist_ok=True)
    device = choose_device(Hardware())
    vae = AutoencoderKL.from_pretrained(DEMO / "vae").requires_grad_(False).to(device)
    tokenizer = CLIPTokenizer.from_pretrained(DEMO / "tokenizer")
    encoder = CLIPTextModel.from_pretrained(DEMO / "text_encoder").requires_grad_(False).to(device)
    seed_everything(0)
    unet = train_unet(Studio(font), vae, tokenizer, encoder, TWIN, work)
    shutil.copytree(DEMO, out, ignore=shutil.ignore_patterns("unet", "judge", "concepts.json"), dirs_exist_ok=True)
    unet.half().save_pretrained(out / "unet")


if __name__ == "__main__":
    tyro.cli(build)
