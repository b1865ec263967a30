"""A saved model holds the erasure and what it needs to load, and nothing that shows or names the concept."""

import json
import shutil

import pytest
import torch
from diffusers import UNet2DConditionModel
from families import write_single
from safetensors.torch import load_file, save_file

import expunge
from expunge.checkpoints.opening import open_checkpoint
from expunge.checkpoints.tensor_files import read_metadata

WEIGHTS = "unet/diffusion_pytorch_model.safetensors"
KEY = "mid_block.attentions.0.transformer_blocks.0.attn2.to_k.weight"
METADATA = {
    "modelspec.thumbnail": "data:image/png;base64,AA",
    "modelspec.trigger_phrase": "tux",
    "ss_tag_frequency": "tux",
}


@pytest.fixture
def erase(quick, tmp_path):
    (request := tmp_path / "request.toml").write_text(
        'ticket = "LEGAL-7"\n[[concepts]]\nname = "penguin"\naliases = "tux"'
    )
    options = {"request": request, "method": "uce", "settings": quick, "audit": False}
    return lambda model, **more: expunge.erase(model, out=tmp_path / "out", **options, **more)


def test_a_plain_unet_beside_its_shards_is_not_shipped(small, erase):
    original = load_file(small / WEIGHTS)[KEY].clone()
    unet = UNet2DConditionModel.from_pretrained(small / "unet", torch_dtype=torch.float16)
    unet.save_pretrained(shards := small.with_name("shards"), max_shard_size="3MB")
    shutil.copytree(shards, small / "unet", dirs_exist_ok=True)
    saved = erase(small).model
    copies = [tensors[KEY] for tensors in map(load_file, saved.glob("unet/*.safetensors")) if KEY in tensors]
    assert len(copies) == 1
    assert not torch.equal(copies[0], original)
    assert torch.equal(UNet2DConditionModel.from_pretrained(saved / "unet").get_parameter(KEY).half(), copies[0])


def test_stray_files_and_metadata_stay_behind_and_are_named(small, erase, capsys):
    strays = ("report.json", "takedown.toml", "prompts.txt", "unet/notes.md")
    for name in (*strays, "README.md", "LICENSE.md"):
        (small / name).write_text("text")
    vae = small / "vae/diffusion_pytorch_model.safetensors"
    save_file({name: each.clone() for name, each in load_file(vae).items()}, vae, METADATA | {"format": "pt"})
    saved = erase(small).model
    said = capsys.readouterr().err
    assert all(name in said and not (saved / name).exists() for name in (*strays, *METADATA))
    assert all((saved / name).exists() for name in ("README.md", "LICENSE.md", "NOTICE"))
    assert read_metadata(saved / "vae" / vae.name) == {"format": "pt"}


def test_a_single_file_and_its_exports_keep_the_licence_and_name_nothing(small, erase, tmp_path):
    file = write_single(small, tmp_path / "tux.safetensors", None, METADATA | {"modelspec.license": "MIT"})
    result = erase(file, config=small, export=["lora", "partial"])
    assert read_metadata(result.model)["modelspec.license"] == "MIT"
    for shipped in (result.model, *(each.file for each in result.exports)):
        text = json.dumps(read_metadata(shipped))
        assert "expunge.ledger" in text
        assert not [word for word in ("penguin", "tux", "LEGAL", "data:image") if word in text]
    assert expunge.inspect(result.model).ledger[0].ticket == "LEGAL-7"


@pytest.mark.parametrize("public", [False, True])
def test_the_ledger_names_the_takedown_only_on_request(public, small, erase):
    text = (erase(small, public_ledger=public).model / "expunge-ledger.json").read_text()
    assert [word in text for word in ("penguin", "tux", "LEGAL-7")] == [public] * 3


@pytest.mark.parametrize("single", [False, True])
def test_a_small_edit_outlasts_a_model_in_fp8(single, small, tmp_path):
    coarse = {name: each.to(torch.float8_e4m3fn) for name, each in load_file(small / WEIGHTS).items()}
    save_file(coarse, small / WEIGHTS)
    source = (
        open_checkpoint(write_single(small, tmp_path / "a.safetensors"), small, "epsilon")
        if single
        else open_checkpoint(small)
    )
    wanted = 1.01 * coarse[KEY].float()
    source.save({KEY: wanted}, saved := source.saved_in(tmp_path))
    assert torch.equal(open_checkpoint(saved).tensors("unet")[KEY].float(), wanted.half().float())
