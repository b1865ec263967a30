import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from diffusers import UNet2DConditionModel
from families import rewrite
from huggingface_hub.utils import filter_repo_objects
from safetensors.torch import load_file, save_file

from expunge import InputError, RunError
from expunge.checkpoints.opening import open_checkpoint
from expunge.models.loading import load_model
from expunge.settings.schema import Hardware

WEIGHTS = "unet/diffusion_pytorch_model.safetensors"


def stored_tensors(checkpoint):
    files = [checkpoint.path / file for file in checkpoint.weights("unet").files if not file.endswith(".json")]
    parts = [load_file(f) if f.suffix == ".safetensors" else torch.load(f, weights_only=True) for f in files]
    return {name: tensor for part in parts for name, tensor in part.items()}


@pytest.mark.parametrize(
    "form",
    [{}, {"variant": "fp16"}, {"safe_serialization": False}, {"max_shard_size": "3MB"}],
    ids=["plain", "fp16", "bin", "shards"],
)
def test_only_edited_tensors_change_in_any_form(demo_copy, tmp_path, model, form):
    unet = UNet2DConditionModel.from_pretrained(demo_copy / "unet", torch_dtype=torch.float16)
    shutil.rmtree(demo_copy / "unet")
    unet.save_pretrained(demo_copy / "unet", **form)
    source = open_checkpoint(demo_copy)
    edit = {name: weight + 1 for name, weight in model.key_values().items()}
    source.save(edit, tmp_path / "out")
    saved = open_checkpoint(tmp_path / "out")

    before, after = stored_tensors(source), stored_tensors(saved)
    assert saved.files == source.files
    assert {name for name in before if not torch.equal(before[name], after[name])} == set(edit)
    assert {tensor.dtype for tensor in after.values()} == {torch.float16}
    assert all(saved.file_hashes[f] == source.file_hashes[f] for f in source.files if not f.startswith("unet/"))
    loaded = load_model(saved, Hardware(device="cpu")).key_values()
    assert all(torch.equal(loaded[name], edit[name].half().float()) for name in edit)


def test_no_second_copy_of_the_old_weights_is_saved(demo, demo_copy, tmp_path):
    for name in ("fp16.safetensors", "non_ema.safetensors", "bin"):
        shutil.copy(demo_copy / WEIGHTS, demo_copy / f"unet/diffusion_pytorch_model.{name}")
    shutil.copy(demo_copy / WEIGHTS, demo_copy / "v1-pruned.safetensors")
    open_checkpoint(demo_copy).save({}, tmp_path / "out")
    saved = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert sorted(path.relative_to(tmp_path / "out").as_posix() for path in saved) == list(demo.files)


@pytest.mark.parametrize("edit", [{"conv_in.bias": torch.full((64,), 1e6)}, {"no.such.tensor": torch.ones(1)}])
def test_a_bad_edit_leaves_no_model(demo, tmp_path, edit):
    with pytest.raises(RunError):
        demo.save(edit, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("model_index.json", {"_class_name": "FluxPipeline"}, "is a FluxPipeline"),
        ("scheduler/scheduler_config.json", {"_class_name": "EDMEulerScheduler"}, "EDM"),
        ("unet/config.json", {"in_channels": 9}, "inpainting"),
        ("scheduler/scheduler_config.json", {"prediction_type": "sample"}, "predicts 'sample'"),
    ],
)
def test_other_architectures_are_refused_by_name(demo_copy, file, changes, message):
    rewrite(demo_copy / file, **changes)
    with pytest.raises(InputError, match=message):
        open_checkpoint(demo_copy)


def drop_a_tensor(folder):
    save_file({k: v for k, v in load_file(folder / WEIGHTS).items() if k != "conv_in.bias"}, folder / "cut")
    (folder / "cut").replace(folder / WEIGHTS)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / WEIGHTS).unlink(), "no weights in unet"),
        (lambda folder: (folder / WEIGHTS).write_text("version https://git-lfs"), "cannot load"),
        (lambda folder: (folder / "tokenizer/tokenizer.json").unlink(), "tokenizer"),
        (drop_a_tensor, "conv_in.bias"),
    ],
)
def test_incomplete_models_are_refused(demo_copy, spoil, message):
    spoil(demo_copy)
    with pytest.raises(InputError, match=message):
        load_model(open_checkpoint(demo_copy), Hardware())


def test_a_pickle_never_runs(demo_copy, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (demo_copy / WEIGHTS).unlink()
    (demo_copy / "unet/diffusion_pytorch_model.bin").write_bytes(pickle.dumps(Touch(), protocol=2))
    with pytest.raises(InputError):
        load_model(open_checkpoint(demo_copy), Hardware())
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def hub(demo_copy, tmp_path, monkeypatch):
    """A stand-in for the hub that serves `demo_copy`. Returns the folder that it downloads to."""
    cache = tmp_path / "snapshot"

    def download(name, revision=None, **patterns):
        files = [path.relative_to(demo_copy).as_posix() for path in demo_copy.rglob("*") if path.is_file()]
        for file in filter_repo_objects(files, **patterns):
            (cache / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(demo_copy / file, cache / file)
        return str(cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return cache


def test_a_hub_id_downloads_one_form_of_the_weights(hub, demo, demo_copy):
    shutil.copy(demo_copy / WEIGHTS, demo_copy / "unet/diffusion_pytorch_model.bin")
    shutil.copy(demo_copy / WEIGHTS, demo_copy / "v1.ckpt")
    assert open_checkpoint("someone/model").sha256 == demo.sha256
    assert not [*hub.rglob("*.bin"), *hub.rglob("*.ckpt")]


def test_an_unsupported_hub_model_is_refused_before_its_weights_come(hub, demo_copy):
    rewrite(demo_copy / "model_index.json", _class_name="StableDiffusion3Pipeline")
    with pytest.raises(InputError, match="Diffusion3"):
        open_checkpoint("someone/model")
    assert not list(hub.rglob("*.safetensors"))


@pytest.mark.parametrize(("error", "message"), [("GatedRepoError", "gated"), ("RepositoryNotFoundError", "no folder")])
def test_hub_refusals_are_explained(monkeypatch, error, message):
    def refuse(*_, **__):
        raise getattr(huggingface_hub.errors, error)("no", response=SimpleNamespace(headers={}, request=None))

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(InputError, match=message):
        open_checkpoint("someone/model")
