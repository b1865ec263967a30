"""Loading, conditioning and saving, on random weights in both layouts."""

import math

import pytest
import torch
from diffusers import UNet2DConditionModel
from zero123 import LAYOUTS, write_zero123

from expunge import InputError
from expunge.checkpoints.opening import open_checkpoint
from expunge.models.loading import load_model
from expunge.settings.schema import Hardware, Views

IMAGES = torch.randint(256, (2, 3, 16, 16), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)


def load(path, convention="unstated"):
    return load_model(open_checkpoint(path), Hardware(device="cpu"), Views(convention))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_loads_without_its_code_and_is_saved_as_it_came(layout, tmp_path):
    source = open_checkpoint(write_zero123(tmp_path / "in", layout))
    changed = load(source.path).weights()["conv_in.weight"] + 1
    source.save({"conv_in.weight": changed}, tmp_path / "out")
    saved = open_checkpoint(tmp_path / "out")
    assert set(saved.files) == {f.relative_to(source.path).as_posix() for f in source.path.rglob("*.*")}
    assert [file for file in saved.files if saved.file_hashes[file] != source.file_hashes[file]] == [
        *source.weights("unet").files
    ]
    assert torch.equal(load(saved.path).weights()["conv_in.weight"], changed)


@pytest.mark.parametrize(("convention", "last"), [("zero123", 0), ("stable", math.radians(80))])
def test_the_network_gets_the_pose_and_the_unscaled_latent(convention, last, tmp_path):
    model = load(write_zero123(tmp_path, "dreamgaussian"), convention)
    noisy, times = torch.randn(2, 4, 8, 8), torch.tensor([100, 900])
    # To the right by 30 degrees and up by 20, from an image taken 10 degrees above.
    condition = model.condition(model.embed(IMAGES), torch.tensor([30.0, 30.0]), 20.0, 10.0)
    pose = torch.tensor([-math.radians(20), 0.5, 3**0.5 / 2, last]).expand(2, 4)
    token = model.projection(torch.cat([model.image_encoder(model.clip_pixels(IMAGES)).image_embeds, pose], dim=1))
    latent = model.vae.encode(IMAGES / 127.5 - 1).latent_dist.mode()
    stock = UNet2DConditionModel.from_pretrained(tmp_path / "unet")  # with the usual attention
    wanted = stock(torch.cat([noisy, latent], dim=1), times, token[:, None]).sample
    torch.testing.assert_close(model.predict(noisy, (times + 0.5) / 1000, condition), wanted, atol=1e-4, rtol=1e-4)
    unguided = stock(torch.cat([noisy, 0 * latent], dim=1), times, 0 * token[:, None]).sample
    torch.testing.assert_close(model.predict(noisy, (times + 0.5) / 1000, model.blank), unguided, atol=1e-4, rtol=1e-4)


def test_a_model_named_stable_zero123_needs_a_stated_convention(tmp_path):
    path = write_zero123(tmp_path / "Stable_Zero123-diffusers", "dreamgaussian")
    with pytest.raises(InputError, match=r"choose --views\.convention"):
        load(path)
    assert (load(path, "stable").stable, load(path, "zero123").stable) == (True, False)


def test_a_projection_of_the_wrong_shape_is_refused(tmp_path):
    path = write_zero123(tmp_path, "kxic")
    torch.save({"projection.weight": torch.zeros(3, 3)}, path / "cc_projection/diffusion_pytorch_model.bin")
    with pytest.raises(InputError, match=r"cannot load the projection .*size mismatch"):
        load(path)
