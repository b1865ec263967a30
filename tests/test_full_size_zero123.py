"""Zero123's true architecture with random weights: `make test-full-size`."""

import pytest
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection
from zero123 import write_zero123

from expunge.checkpoints.opening import open_checkpoint
from expunge.erasers import sfd
from expunge.inputs.framing import read_object
from expunge.inputs.task import NEUTRAL, STOCK, Subject
from expunge.models.loading import load_model
from expunge.multiview.case import ViewCase
from expunge.multiview.turntable import FRONT, Turntable
from expunge.settings.layers import resolve
from expunge.training.cache import Cache, Stage
from expunge.training.distillation import DistillationBatch, distillation_terms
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
    model = load_model(checkpoint, settings.hardware)
    studio = Turntable(model, settings.sampling, settings.views, Cache(tmp_path, 0, model.device))
    images = (read_object(file, 256) for file in (STOCK / "cat.png", NEUTRAL))
    case, model = ViewCase(studio, Subject("cat", "", None, 0, (), ()), settings, *images, {}), studio.model
    shown, meant = case.forget_condition(FRONT), case.wanted_condition(FRONT)
    assert shown.flat().shape == (1, 768 + 4 * 32 * 32)
    latents = studio.generate(shown, Stage("view"))
    seen = case.embed(model.decode(latents))
    assert seen.images.shape == (1, 3, 256, 256)
    assert seen.features.norm().item() == pytest.approx(1, abs=1e-4)

    update = Update.of(model, settings.hardware)
    change = {name: tensor.requires_grad_() for name, tensor in update.start().items()}
    batch = DistillationBatch.of(latents, shown, meant).noised(*Step.seeded(0, "test").noise(model, 1))
    sum(distillation_terms(lambda: model.with_edit(update.edit(change)), model, batch, "estimates")).backward()
    assert 0 < change["update:conv_in.weight"].grad.norm() < torch.inf
    change.clear()

    edit = sfd.erase([case]).edit
    assert (
        0 < (model.with_edit(edit).weights()["conv_in.weight"] - model.weights()["conv_in.weight"]).norm() < torch.inf
    )
