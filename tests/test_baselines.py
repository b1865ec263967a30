"""Each published method erases its prompt from the demo, and the parts match their equations."""

import re

import pytest
import torch
from conftest import case_for
from PIL import Image
from safetensors.torch import load_file
from test_claims import drawn

from expunge import InputError
from expunge.checkpoints.opening import open_checkpoint
from expunge.erasers import esd, find_method
from expunge.erasers.closed_form import remap
from expunge.erasers.suma.diagnostics import coverage, nearest_common
from expunge.inputs.images import to_pillow
from expunge.models.attention import attention_maps
from expunge.models.loading import load_model
from expunge.settings.layers import resolve
from expunge.settings.schema import Hardware

SHORT = {"rounds": 1, "construction": "ablate", "damping": 0.0, "retain_weight": 0.0, "drift_weight": 0.0}
SHORT |= {"steps": 25, "rate": 1e-3}
FEW = {"ca": {"steps": 5, "pictures": 16}, "inversion": {"steps": 10, "pictures": 8}}


def normal(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(
    ("method", "changes", "trains"),
    [
        ("esd", {}, "attn2"),
        ("esd", {"esd": {"layers": "u", "rate": 1e-4, "steps": 90}}, "^(?!.*attn2)"),
        ("uce", {}, "attn2.to_"),
        ("mace", {}, "attn2.to_"),
        ("spm", {}, ".attentions."),
        ("race", {"race": {"steps": 8}}, "attn2"),
        ("stereo", {"stereo": {"rounds": 1, "inversion_steps": 20, "layers": "x"}}, "attn2"),
        ("suma-push", FEW | {"suma": SHORT}, "attn2.to_"),
        ("suma", FEW | {"suma": SHORT | {"base": "uce"}}, "attn2.to_"),
        ("suma", FEW | {"suma": SHORT | {"base": "esd"}, "esd": {"steps": 5}}, "attn2.to_"),
    ],
)
def test_a_method_erases_its_prompt_and_leaves_a_model(method, changes, trains, vary, model):
    case = vary(**changes)
    edit = find_method(method, "sd1").erase([case]).edit
    assert edit
    assert all(re.search(trains, name) for name in edit)
    assert drawn(case, model.with_edit(edit), ["penguin"]) <= 0.1
    assert drawn(case, model.with_edit(edit), case.concept.everyday) >= 0.6


def test_duo_erases_a_broad_concept_with_no_prompt_in_training(demo, model, penguin):
    case = case_for(
        "neon", resolve(demo.path, None, {"duo": {"steps": 50, "prior_weight": 100.0}, "judge": {"pictures": 8}})
    )
    edit = find_method("duo", "sd1").erase([case]).edit
    assert all(".attn1." in name for name in edit)
    assert drawn(case, model, ["neon"]) >= 0.9
    assert drawn(case, model.with_edit(edit), ["neon"]) <= 0.3
    assert drawn(penguin, model.with_edit(edit), penguin.concept.everyday) >= 0.6


def test_advunlearn_changes_the_text_encoder_alone_and_that_is_saved(vary, demo, tmp_path):
    case = vary(advunlearn={"attack_steps": 1})
    edit = find_method("advunlearn", "sd1").erase([case]).edit
    assert all(name.startswith("text_encoder.") and "embeddings" not in name for name in edit)
    demo.save(edit, tmp_path / "model")
    before, after = (
        load_file(path / "unet/diffusion_pytorch_model.safetensors") for path in (demo.path, tmp_path / "model")
    )
    assert all(torch.equal(before[name], after[name]) for name in before)
    saved = load_model(open_checkpoint(tmp_path / "model"), Hardware())
    torch.testing.assert_close(
        saved.condition(["a fox"]).tokens, case.studio.model.with_edit(edit).condition(["a fox"]).tokens
    )
    assert drawn(case, saved, ["penguin"]) <= 0.1
    assert drawn(case, saved, case.concept.everyday) >= 0.6


def test_esd_x_and_u_divide_the_network(model):
    x, u = (model.weights(esd.ROLES[layers]).keys() for layers in "xu")
    assert not x & u
    assert {name.split(".")[0] for name in model.weights().keys() - x - u} == {
        "time_embedding",
        "conv_out",
        "conv_norm_out",
    }


@pytest.mark.parametrize("seed", range(3))
def test_the_closed_form_is_that_of_uce(seed):
    start, (erased, guides), kept = normal(seed, 6, 10), normal(seed + 10, 2, 3, 10), normal(seed + 20, 4, 10)
    shared = 0.5 * torch.eye(10) + kept.T @ kept
    expected = start @ (shared + guides.T @ erased) @ torch.linalg.inv(shared + erased.T @ erased)
    found = remap({"k": start}, erased, {"k": guides @ start.T}, kept, 0.5)["k"]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_attention_maps_are_the_layers_own(model):
    layer, seen = model.network.mid_block.attentions[0].transformer_blocks[0].attn2, []
    noisy, condition = normal(0, 2, *model.latent_shape), model.condition(["a fox", "a bus"])
    with layer.to_out[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        maps = attention_maps(model, noisy, torch.tensor([0.5, 0.9]), condition)
    values = layer.to_v(condition.tokens).unflatten(2, (layer.heads, -1))
    torch.testing.assert_close(torch.einsum("nhyxt,nthd->nyxhd", maps[-1], values).reshape(seen[0].shape), seen[0])


def test_mace_takes_the_users_masks(vary, model, tmp_path):
    case = vary(mace={"masks": str(tmp_path), "steps": 4, "rate": 0.05})
    to_pillow(model.decode(case.dataset("eraser", 8).latents)[0]).save(tmp_path / "One.PNG")
    with pytest.raises(InputError, match="no mask called One_mask"):
        find_method("mace", "sd1").erase([case])
    edits = []
    for box in [(0, 0, 20, 64), (44, 0, 64, 64)]:
        (mask := Image.new("RGBA", (64, 64))).paste("white", box)
        mask.save(tmp_path / "One_mask.png")
        edits.append(next(iter(find_method("mace", "sd1").erase([case]).edit.values())))
    assert not torch.allclose(*edits)


def test_coverage_and_the_common_token_are_equations_1_and_10():
    tokens, matrix = normal(0, 4, 12), normal(1, 20, 12)
    for count, found in enumerate(coverage(tokens), start=1):
        span = tokens[:count].T
        projected = tokens[count:] @ span @ torch.linalg.inv(span.T @ span) @ span.T
        assert found == pytest.approx(torch.cosine_similarity(tokens[count:], projected).mean().item(), abs=1e-4)
    solved = torch.linalg.lstsq(matrix.repeat(4, 1), (tokens @ matrix.T).reshape(-1, 1)).solution[:, 0]
    torch.testing.assert_close(nearest_common(tokens), solved, atol=1e-4, rtol=1e-4)
