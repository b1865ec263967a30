"""Zero123's true architecture with random weights: `make test-full-size`."""

import pytest
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection
from zero123 import write_zero123

from expunge.checkpoints.opening import open_checkpoint
from expunge.erasers import sfd
from expunge.erasers.override.exercises import Exercises, distances
from expunge.inputs.framing import read_object
from expunge.inputs.task import NEUTRAL, STOCK, Subject
from expunge.jobs.preparing_views import open_turntable
from expunge.multiview.case import ViewCase
from expunge.multiview.turntable import FRONT
from expunge.settings.layers import resolve
from expunge.training.loop import Step
from expunge.training.update import Update

pytestmark = pytest.mark.full_size
FEW_STEPS = {
    "sampling": {"steps": 2},
    "hardware": {"update": "low-rank", "rank": 4},
    "views": {"interval": 90},
    "skipping": {"references": 2},
    "sfd": {"epochs": 1, "batch": 1, "steps": 2},
}


def true_networks():
    unet = UNet2DConditionModel(sample_size=32, in_channels=8, cross_attention_dim=768)
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    vae = AutoencoderKL(**blocks, block_out_channels=(128, 256, 512, 512), layers_per_block=2, sample_size=256)
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
    encoder = CLIPVisionModelWithProjection(CLIPVisionConfig(**sizes, patch_size=14, projection_dim=768))
    assert [net.num_parameters() for net in (unet, vae, encoder)] == [859_532_484, 83_653_863, 303_966_208]
    return unet, vae, encoder


def test_sampling_judging_and_both_losses_run_at_256_pixels(tmp_path):
    checkpoint = open_checkpoint(write_zero123(tmp_path / "model", "dreamgaussian", true_networks))
    settings = resolve(checkpoint.path, None, FEW_STEPS, family="zero123")
    studio = open_turntable(checkpoint, settings, tmp_path, 0)
    pictures = (read_object(file, 256) for file in (STOCK / "cat.png", NEUTRAL))
    case, model = ViewCase(studio, Subject("cat", "", None, 0, (), ()), settings, *pictures, {}), studio.model
    shown, meant = case.shown(FRONT), case.meant(FRONT)
    assert shown.shape == (1, 768 + 4 * 32 * 32)
    latents = studio.latents(shown, "Drawing")
    seen = case.see(model.decode(latents))
    assert seen.pictures.shape == (1, 3, 256, 256)
    assert seen.features.norm().item() == pytest.approx(1, abs=1e-4)

    update = Update.of(model, settings.hardware)
    change = {name: tensor.requires_grad_() for name, tensor in update.start().items()}
    exercise = Exercises(latents, latents, shown, meant, *Step.seeded(0, "test").noise(model, 1), 0 * latents)
    distances(exercise.attempts(model.with_edit(update.merged(change))), exercise.answers(model)).sum().backward()
    assert 0 < change["update:conv_in.weight"].grad.norm() < torch.inf
    del change

    edit = sfd.erase([case]).edit
    assert 0 < (edit["conv_in.weight"] - model.weights()["conv_in.weight"]).norm() < torch.inf
