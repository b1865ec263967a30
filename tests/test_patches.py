"""Other tools' results, and our own exports."""

import json

import pytest
import torch
from diffusers import DiffusionPipeline
from families import single_tensors, write_family
from peft import LoraConfig
from safetensors.torch import load_file, save_file

import expunge
from expunge import InputError
from expunge.checkpoints.edit import PREFIXES, differences, edit_name
from expunge.checkpoints.opening import open_checkpoint
from expunge.models.loading import load_model
from expunge.runs.exports import write_export
from expunge.settings.schema import Hardware

KEY = "mid_block.attentions.0.transformer_blocks.0.attn2.to_k"
WORD = "encoder.layers.0.mlp.fc1"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return open_checkpoint(write_family(tmp_path_factory.mktemp("sd1"), "sd1"))


def saved(content, file):
    (save_file if file.suffix == ".safetensors" else torch.save)(content, file)
    return file


def loaded_weights(checkpoint):
    model = load_model(checkpoint, Hardware("cpu"))
    return model.weights() | model.text_weights()


@pytest.mark.parametrize("tool", ["esd", "old esd", "compvis", "ca", "advunlearn", "stereo", "stage", "unet folder"])
def test_each_tools_file_changes_what_it_should_and_nothing_else(tool, original, tmp_path):
    unet, text, name = original.tensors("unet"), original.tensors("text_encoder"), f"{KEY}.weight"
    text = {key.removeprefix("text_model."): value for key, value in text.items()}
    new, words = unet[name] + 1, text | {f"{WORD}.weight": text[f"{WORD}.weight"] + 1}
    compvis = {key: value for key, value in single_tensors(original.path).items() if "first_stage" not in key}
    table = "embeddings.token_embedding.weight"
    grown = {f"text_encoder.text_model.{table}": torch.cat([text[table], text[table][:2]])}
    file, content = {
        "esd": ("a.safetensors", {name: new}),
        "old esd": ("a.pt", {f"unet.{KEY}": {"weight": new}}),
        "compvis": ("a.pt", compvis | {"model.diffusion_model.middle_block.1" + name.partition(".0")[2]: new}),
        "ca": ("delta.bin", {"unet": {name: new}}),
        "advunlearn": (
            "TextEncoder.pt",
            {f"text_encoder.text_model.{key}": value for key, value in words.items()}
            | {key.replace("embeddings.", "embedding."): value for key, value in words.items()}
            | {"embedding.position_ids": torch.arange(24)},
        ),
        "stereo": ("final_reo_unet.pt", unet | {name: new}),
        "stage": ("ste.pt", {"model_state_dict": {f"unet.{name}": new} | grown, "saved_tokens": {"0": "token"}}),
        "unet folder": ("diffusion_pytorch_model.safetensors", unet | {name: new}),
    }[tool]
    file = saved(content, tmp_path / file)
    patched = open_checkpoint(tmp_path if tool == "unet folder" else file, original=original)
    changed = differences(loaded_weights(original), loaded_weights(patched))
    wanted = {f"text_encoder.{WORD}.weight": words[f"{WORD}.weight"]} if tool == "advunlearn" else {name: new}
    torch.testing.assert_close(changed, wanted)


def test_a_peft_lora_is_merged_as_diffusers_merges_it(original, tmp_path):
    pipeline = DiffusionPipeline.from_pretrained(original.path)
    config = LoraConfig(r=2, lora_alpha=6, target_modules=["to_q", "to_out.0", "conv1"], init_lora_weights=False)
    pipeline.unet.add_adapter(config)
    pipeline.unet.save_lora_adapter(tmp_path)
    pipeline.unet.fuse_lora()
    pipeline.unet.unload_lora()
    ours = load_model(open_checkpoint(tmp_path, original=original), Hardware("cpu")).weights()
    assert differences(original.all_tensors(), ours)
    torch.testing.assert_close(ours, {name: each.detach() for name, each in pipeline.unet.named_parameters()})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({f"{KEY}.weight": torch.ones(16, 16), "adapter.down.weight": torch.ones(1)}, "1 of the 2 .* adapter.down"),
        (
            {
                "lora_unet_nowhere.lora_down.weight": torch.ones(1, 2),
                "lora_unet_nowhere.lora_up.weight": torch.ones(2, 1),
            },
            "match nothing",
        ),
        ({f"{KEY}.lora_A.weight": torch.ones(1, 3), f"{KEY}.lora_B.weight": torch.ones(16, 1)}, "another model"),
        ({f"{KEY}.lora_A.weight": torch.ones(1, 16)}, "not a plain LoRA"),
        ({f"{KEY}.weight": torch.ones(3, 3)}, "has shape"),
        ({f"{KEY}.weight": torch.ones(16, 16), f"unet.{KEY}.weight": torch.zeros(16, 16)}, "two different"),
        ({"step": 3}, "no weights"),
    ],
)
def test_weights_that_do_not_fit_are_an_error(content, message, original, tmp_path):
    with pytest.raises(InputError, match=message):
        open_checkpoint(saved(content, tmp_path / "a.pt"), original=original)


@pytest.mark.parametrize("family", ["sd1", "sdxl"])
def test_exports_carry_the_change_and_state_what_they_miss(family, tmp_path):
    original = open_checkpoint(write_family(tmp_path / "original", family))
    old, generator = original.all_tensors(), torch.Generator().manual_seed(0)
    names = [name for name in old if old[name].ndim > 1 and not name.startswith(("vae.", "text_encoder"))]
    edit = {name: old[name] + 0.1 * torch.randn(old[name].shape, generator=generator) for name in names}
    original.save(edit, tmp_path / "model")
    erased = open_checkpoint(tmp_path / "model")

    def missed(weights):
        squares = [sum((one[name] - edit[name]).square().sum() for name in names) for one in (weights, old)]
        return (squares[0] / squares[1]).sqrt().item()

    exports = [write_export(*form, original, erased, tmp_path) for form in (("partial", 1), ("lora", 2), ("lora", 64))]
    assert load_file(exports[0].file).keys() == edit.keys()
    assert exports[0].error == 0 < exports[2].error < 0.01 < exports[1].error
    for export in exports:
        assert missed(open_checkpoint(export.file, original=original).all_tensors()) == pytest.approx(
            export.error, abs=1e-3
        )
    place = "middle_block_1" if family == "sdxl" else "mid_block_attentions_0"
    assert f"lora_unet_{place}_transformer_blocks_0_attn2_to_k.lora_down.weight" in load_file(exports[1].file)
    if family == "sd1":  # diffusers takes the depth of an SDXL block for granted, and this one's differs
        pipeline = DiffusionPipeline.from_pretrained(original.path)
        pipeline.load_lora_weights(exports[1].file.parent, weight_name=exports[1].file.name)
        pipeline.fuse_lora()
        pipeline.unload_lora_weights()
        theirs = {edit_name(PREFIXES["unet"], name): each for name, each in pipeline.unet.named_parameters()}
        assert missed(theirs) == pytest.approx(exports[1].error, abs=1e-3)


@pytest.mark.usefixtures("no_attacks")
def test_an_audit_of_some_weights_tells_an_erasure_from_a_copy(small, quick, tmp_path):
    options = {"concept": "penguin", "settings": quick}
    exported = expunge.erase(small, method="uce", audit=False, export="partial", out=tmp_path / "uce", **options)
    copy = saved({"unet": open_checkpoint(small).tensors("unet")}, tmp_path / "copy.pt")
    reports = [
        json.loads(expunge.audit(file, original=small, out=tmp_path / file.stem, **options).report_json.read_text())
        for file in (exported.exports[0].file, copy)
    ]
    assert [report["identical"] for report in reports] == [False, True]
    erased, copied = (report["concepts"][0]["evidence"]["probes"][0]["erased"]["rate"] for report in reports)
    assert erased < 0.3 < 0.7 < copied
    assert "identical to the original" in (tmp_path / "copy/report.html").read_text()
