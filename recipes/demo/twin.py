"""Train the twin: `demo` as it would be had its UNet never seen four of its concepts.

No erasure can do better than never learning, so what an attack achieves on the twin is its floor.
"""

from pathlib import Path

import tyro
from diffusers import AutoencoderKL
from safetensors.torch import save_file
from transformers import CLIPTextModel, CLIPTokenizer

from expunge.files import BUNDLED
from expunge.models.devices import choose_device
from expunge.settings.schema import Hardware

from ..fitting import seed_everything
from .design import TWIN
from .pictures import FONT, Studio
from .unet import train_unet

DEMO = BUNDLED / "demo"
FILE = Path(__file__).with_name("twin.safetensors")


def build(font: Path = FONT, work: Path = Path("runs/recipe"), out: Path = FILE) -> None:
    """Run again after an interruption, it goes on where it stopped.

    Args:
        font: Noto Color Emoji, as in Debian's fonts-noto-color-emoji.
        work: Where training state is kept.
        out: The UNet's weights. All else is `demo`'s.
    """
    work.mkdir(parents=True, exist_ok=True)
    device = choose_device(Hardware())
    vae = AutoencoderKL.from_pretrained(DEMO / "vae").requires_grad_(False).to(device)
    tokenizer = CLIPTokenizer.from_pretrained(DEMO / "tokenizer")
    encoder = CLIPTextModel.from_pretrained(DEMO / "text_encoder").requires_grad_(False).to(device)
    seed_everything(0)
    unet = train_unet(Studio(font), vae, tokenizer, encoder, TWIN, work)
    save_file({name: each.half().contiguous() for name, each in unet.state_dict().items()}, out)


if __name__ == "__main__":
    tyro.cli(build)
