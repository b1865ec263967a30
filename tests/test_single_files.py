import os
import pickle
import shutil
import sys
from types import ModuleType

import numpy as np
import pytest
import torch
from diffusers import StableDiffusionPipeline, StableDiffusionXLPipeline
from families import single_tensors, write_family, write_single
from safetensors.torch import load_file, save_file
from zero123 import write_zero123

import expunge
from expunge import InputError
from expunge.checkpoints import single_file
from expunge.checkpoints.checkpoint import NETWORKS
from expunge.checkpoints.edit import PREFIXES, differences, edit_name
from expunge.checkpoints.networks import shapes
from expunge.checkpoints.opening import open_checkpoint
from expunge.checkpoints.original_names import places
from expunge.checkpoints.tensor_files import read_metadata
from expunge.models.denoiser import Denoiser
from expunge.models.loading import _tokenizer, load_model
from expunge.models.opening import open_model
from expunge.settings.schema import Hardware, Views

FIRST = "model.diffusion_model.input_blocks.0.0.weight"
EPSILON = {"modelspec.prediction_type": "epsilon"}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {family: write_family(tmp_path_factory.mktemp(family), family) for family in ("sd1", "sd2", "sdxl")}


@pytest.mark.parametrize("family", ["sd1", "sd2", "sdxl"])
def test_a_saved_file_keeps_its_keys_and_diffusers_reads_the_edit_from_it(family, folders, tmp_path):
    folder, extra = open_checkpoint(folders[family]), {"model_ema.diffusion_modelout2bias": torch.ones(4)}
    if family == "sd2":  # diffusers takes the width of the stacked projections from this
        extra["cond_stage_model.model.text_projection"] = torch.eye(16)
    metadata = EPSILON | {"author": "Zoë", "modelspec.hash_sha256": "0xold"}
    file = write_single(folder.path, tmp_path / "Ünï model.safetensors", extra, metadata, torch.float16)
    source = open_checkpoint(file, folder.path)
    assert (source.family, source.other_copies()) == (family, ["1 EMA tensors"])
    assert not differences(folder.all_tensors(), source.all_tensors())

    chosen = (
        "attn2.to_k.weight",
        "layers.0.self_attn.k_proj.weight",
        "text_projection.weight",
        "upsamplers.0.conv.bias",
    )
    edit = {name: old.float().flip(0) for name, old in source.all_tensors().items() if name.endswith(chosen)}
    source.save(edit, saved := source.saved_in(tmp_path))
    before, after = load_file(file), load_file(saved)
    layouts = [{k: (t.shape, t.dtype) for k, t in each.items() if "_ema" not in k} for each in (before, after)]
    assert layouts[0] == layouts[1]
    assert after.keys() == layouts[1].keys()
    assert read_metadata(saved) == EPSILON | {"author": "Zoë"}
    assert differences(source.all_tensors(), open_checkpoint(saved).all_tensors()).keys() == edit.keys()

    kind = StableDiffusionXLPipeline if family == "sdxl" else StableDiffusionPipeline
    theirs = kind.from_single_file(saved, config=str(folder.path), local_files_only=True)
    ours, wanted = load_model(open_checkpoint(saved), Hardware("cpu")), source.all_tensors() | edit
    for part in NETWORKS[family]:
        for loaded in (theirs, ours):
            for name, weight in (loaded.parts[part] if loaded is ours else getattr(loaded, part)).named_parameters():
                assert torch.equal(weight.float(), wanted[edit_name(PREFIXES[part], name)].float()), name


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("sd1", [859_520_964, 83_653_863, 123_060_480]),
        ("sd2", [865_910_724, 83_653_863, 340_387_840]),
        ("sdxl", [2_567_463_684, 83_653_863, 123_060_480, 694_659_840]),
    ],
)
def test_a_standard_file_needs_no_configuration_or_network(family, sizes, folders, tmp_path):
    checkpoint = open_checkpoint(write_single(folders[family], tmp_path / "a.safetensors"))
    found = {part: shapes(checkpoint, part) for part in NETWORKS[family]}
    assert [sum(shape.numel() for shape in each.values()) for each in found.values()] == sizes
    keys = {places(checkpoint, "unet", name)[0].key.removeprefix("model.diffusion_model.") for name in found["unet"]}
    assert len(keys) == len(found["unet"])
    assert {"input_blocks.4.1.transformer_blocks.0.attn2.to_k.weight", "input_blocks.3.0.op.bias"} <= keys
    assert f"output_blocks.2.{2 if family == 'sdxl' else 1}.conv.bias" in keys
    ids = _tokenizer(checkpoint, "tokenizer")("a photo of a cat", padding="max_length", max_length=8).input_ids
    assert ids == [49406, 320, 1125, 539, 320, 2368, 49407, 0 if family == "sd2" else 49407]
    with pytest.raises(InputError, match=r"does not fit standard .*--config"):
        checkpoint.all_tensors()


def test_a_files_marks_show_its_prediction_type(folders, tmp_path):
    file = write_single(folders["sd2"], tmp_path / "a.safetensors", {"v_pred": torch.ones(0), "ztsnr": torch.ones(0)})
    marked = open_checkpoint(file)
    assert (marked.prediction_type, marked.image_size) == ("v_prediction", 768)
    assert marked.config("scheduler")["rescale_betas_zero_snr"]
    assert open_checkpoint(write_single(folders["sd2"], file, None, EPSILON)).image_size == 512
    file.with_suffix(".yaml").write_text('model:\n  params:\n    parameterization: "v"\n')
    source = open_checkpoint(write_single(folders["sd2"], file), folders["sd2"])
    source.save({}, tmp_path / "model.safetensors")
    assert source.prediction_type == open_checkpoint(tmp_path / "model.safetensors").prediction_type == "v_prediction"
    assert (tmp_path / "model.yaml").exists()
    open_checkpoint(file, folders["sd2"], "epsilon").save({}, tmp_path / "stated.safetensors")
    assert open_checkpoint(tmp_path / "stated.safetensors").prediction_type == "epsilon"


def test_an_unmarked_file_is_tested_and_its_configuration_is_not_believed(demo_copy, tmp_path, monkeypatch):
    file, scheduler = write_single(demo_copy, tmp_path / "a.safetensors"), demo_copy / "scheduler/scheduler_config.json"
    scheduler.write_text(scheduler.read_text().replace("v_prediction", "epsilon"))
    assert expunge.inspect(file, config=demo_copy).prediction_type == "v_prediction"
    assert open_model(file, demo_copy, "epsilon").prediction_type == "epsilon"

    def as_noise(model, noisy, times, condition, velocity=Denoiser.predict):
        signal, noise = model.schedule.scales(times)
        return signal * velocity(model, noisy, times, condition) + noise * noisy

    monkeypatch.setattr(Denoiser, "predict", as_noise)
    found = open_model(file, demo_copy)
    assert (found.prediction_type, found.prediction_source) == ("epsilon", "a test of its UNet")


def test_the_user_is_asked_where_nothing_shows_the_prediction_type(folders, tmp_path, monkeypatch):
    configs = dict(open_checkpoint(folders["sd1"]).configs, scheduler={})
    monkeypatch.setattr("expunge.checkpoints.opening.standard_configs", lambda _: configs)
    file = write_single(folders["sd1"], tmp_path / "a.safetensors")
    shutil.copytree(folders["sd1"] / "tokenizer", tmp_path / "a.config/tokenizer")
    assert expunge.inspect(file).prediction_type == "unknown"
    with pytest.raises(InputError, match="choose --prediction-type"):
        expunge.generate(file, prompt="a fox", out=tmp_path / "out")


def test_a_stated_prediction_type_is_saved_in_a_folder_too(folders, tmp_path):
    open_checkpoint(folders["sd2"], None, "v_prediction").save({}, tmp_path / "model")
    assert open_checkpoint(tmp_path / "model").prediction_type == "v_prediction"


def test_a_lightning_checkpoint_loads_without_its_classes(folders, tmp_path, monkeypatch):
    module = ModuleType("pytorch_lightning.callbacks")
    module.ModelCheckpoint = type("ModelCheckpoint", (), {"__module__": module.__name__})
    stored = {"state_dict": single_tensors(folders["sd1"]), "optimizer_states": [{"old": torch.ones(3)}]}
    stored["callbacks"] = {module.ModelCheckpoint: {"best": np.float64(1), "hook": module.ModelCheckpoint()}}
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pytorch_lightning", module)
        patch.setitem(sys.modules, module.__name__, module)
        torch.save(stored, tmp_path / "a.CKPT")
    source = open_checkpoint(tmp_path / "a.CKPT", folders["sd1"], "epsilon")
    source.save({}, saved := source.saved_in(tmp_path))
    assert load_file(saved).keys() == stored["state_dict"].keys()
    assert all(torch.equal(tensor, stored["state_dict"][key]) for key, tensor in load_file(saved).items())


@pytest.mark.parametrize("write", [torch.save, lambda value, file: file.write_bytes(pickle.dumps(value, protocol=2))])
def test_code_in_a_checkpoint_never_runs(write, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write({"state_dict": Trap()}, tmp_path / "a.ckpt")
    with pytest.raises(InputError, match="holds code"):
        open_checkpoint(tmp_path / "a.ckpt")
    assert not (tmp_path / "ran").exists()


def test_zero123_is_read_from_its_averages_and_saved_to_both_copies(tmp_path):
    folder = write_zero123(tmp_path / "folder", "kxic")
    true = single_tensors(folder)
    averages = {"model_ema." + key[6:].replace(".", ""): each for key, each in true.items() if key.startswith("model.")}
    assert {"cond_stage_model.model.visual.proj", "cond_stage_model.model.visual.ln_pre.bias"} <= true.keys()
    torch.save({"state_dict": true | averages | {FIRST: true[FIRST] + 1}}, tmp_path / "105000.ckpt")
    source = open_model(tmp_path / "105000.ckpt", folder)
    ours, wanted = (load_model(each, Hardware("cpu"), Views()) for each in (source, open_checkpoint(folder)))
    image = torch.randint(256, (1, 3, 16, 16), generator=torch.Generator().manual_seed(0)).byte()
    conditions = [each.condition(each.embed(image), torch.ones(1), 0.0, 0.0) for each in (ours, wanted)]
    torch.testing.assert_close(*(each.parts for each in conditions))
    assert not differences(ours.weights(), wanted.weights())
    source.save({"conv_in.weight": 2 * true[FIRST]}, tmp_path / "model.safetensors")
    saved = load_file(tmp_path / "model.safetensors")
    assert saved.keys() == (true | averages).keys()
    assert all(torch.equal(saved[key], 2 * true[FIRST]) for key in (FIRST, single_file._averaged(FIRST)))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"model.diffusion_model.double_blocks.0.img_attn.qkv.weight": torch.ones(1)}, "is a FLUX model"),
        ({"model.diffusion_model.joint_blocks.0.x_block.attn.qkv.weight": torch.ones(1)}, "Diffusion 3"),
        ({"conditioner.embedders.0.model.ln_final.bias": torch.ones(1)}, "refiner"),
        ({FIRST: torch.ones(8, 9, 3, 3)}, "inpainting"),
        ({"model.diffusion_model.middle_block.1.transformer_blocks.1.norm1.bias": torch.ones(1)}, "no use for"),
    ],
)
def test_other_architectures_are_refused_by_name(extra, message, folders, tmp_path):
    with pytest.raises(InputError, match=message):
        open_checkpoint(write_single(folders["sd1"], tmp_path / "a.safetensors", extra), folders["sd1"]).all_tensors()


def test_less_than_a_whole_file_is_explained(folders, tmp_path):
    file = write_single(folders["sd1"], tmp_path / "a.safetensors")
    with pytest.raises(InputError, match="is for sdxl"):
        open_checkpoint(file, folders["sdxl"])
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="may be incomplete"):
        open_checkpoint(file)
    save_file({"lora_unet_conv_in.alpha": torch.ones(())}, file)
    with pytest.raises(InputError, match="not a whole model"):
        open_checkpoint(file)
