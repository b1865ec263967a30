"""Rebuild the bundled `demo-3d` model. Run again after an interruption, it goes on where it stopped."""

import json
from pathlib import Path

import torch
import tyro
from safetensors.torch import save

from expunge.files import BUNDLED
from expunge.models.novel_view import CLIP_MEAN, CLIP_STD, NovelView

from ..demo.__main__ import silence_posterior
from ..fitting import seed_everything
from .networks import WIDTH, train_encoder, train_unet, train_vae, untrained
from .objects import OBJECTS, PICTURED_FROM, TASKS
from .renders import SIZE, portrait, targets_and_inputs


def build(work: Path = Path("runs/recipe-3d"), out: Path = BUNDLED / "demo-3d") -> None:
    """Render the objects and train the novel-view model.

    Args:
        work: Where training state is kept.
        out: The diffusers folder to write.
    """
    work.mkdir(parents=True, exist_ok=True)
    seed_everything(0)
    targets, inputs = targets_and_inputs(work / "renders.pt")
    seed_everything(0)
    model = untrained()
    train_vae(model, targets, work)
    seed_everything(0)
    train_encoder(model, inputs, work)
    seed_everything(0)
    train_unet(model, targets, inputs, work)
    export(model, out)


def export(model: NovelView, out: Path) -> None:
    silence_posterior(model.vae)
    for part in ("vae", "unet", "image_encoder"):
        network = model.parts[part].to(memory_format=torch.contiguous_format)
        (network if part == "image_encoder" else network.half()).save_pretrained(out / part)
    model.schedule.scheduler.save_pretrained(out / "scheduler")
    files = {
        "model_index.json": {
            "_class_name": "Zero123Pipeline",
            "clip_camera_projection": ["zero123", "CLIPCameraProjection"],
            "feature_extractor": ["transformers", "CLIPImageProcessor"],
            "image_encoder": ["transformers", "CLIPVisionModelWithProjection"],
            "requires_safety_checker": False,
            "safety_checker": [None, None],
            "scheduler": ["diffusers", "DDIMScheduler"],
            "unet": ["diffusers", "UNet2DConditionModel"],
            "vae": ["diffusers", "AutoencoderKL"],
        },
        "clip_camera_projection/config.json": {"embedding_dim": WIDTH, "additional_embeddings": 4},
        "feature_extractor/preprocessor_config.json": {"image_processor_type": "CLIPImageProcessor"}
        | {"size": SIZE, "crop_size": SIZE, "image_mean": CLIP_MEAN, "image_std": CLIP_STD},
        "objects/tasks.json": TASKS,
    }
    for name, content in files.items():
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text(json.dumps(content, indent=2) + "\n")
    weights = {f"proj.{name}": tensor for name, tensor in model.projection.state_dict().items()}
    (out / "clip_camera_projection/diffusion_pytorch_model.safetensors").write_bytes(save(weights))
    for name in OBJECTS:
        portrait(name, PICTURED_FROM.get(name, 0)).save(out / f"objects/{name}.png", optimize=True)
    portrait("neutral", 0).save(out / "neutral.png", optimize=True)


if __name__ == "__main__":
    tyro.cli(build)
