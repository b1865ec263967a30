"""Stable Diffusion 1.x's true architecture with random weights: `make test-full-size`."""

import json
from dataclasses import replace

import pytest
import torch
from diffusers import AutoencoderKL, PNDMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from safetensors import safe_open
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

import expunge
from expunge.checkpoints.opening import open_checkpoint
from expunge.erasers import ca
from expunge.inputs.concept import Concept
from expunge.models.loading import load_model
from expunge.models.sampling import SampleBatch, generate
from expunge.planning import calibration
from expunge.records.report import Finding
from expunge.settings.layers import resolve
from expunge.training.cache import Cache, Stage
from expunge.training.case import Case
from expunge.training.inversion import find_soft_prompt
from expunge.training.studio import LatentDataset, Studio

pytestmark = pytest.mark.full_size
WEIGHTS = "unet/diffusion_pytorch_model.safetensors"
FEW_STEPS = {
    "sampling": {"steps": 1, "batch": 8},
    "judge": {"references": 4, "pictures": 8},
    "ca": {"steps": 1, "batch": 1, "pictures": 1},
    "inversion": {"steps": 2, "pictures": 2},
    "suma": {"rounds": 1, "steps": 2, "reference_step": 1},
    "override": {
        "steps": 1,
        "max_steps": 1,
        "pictures": 2,
        "rehearsed": 1,
        "words": False,
        "trial_steps": 1,
        "styles": 0,
        "adversaries": 2,
    },
    "hardware": {"update": "low-rank"},
    "prompt_search": {"prompts": 1, "timesteps": 1, "steps": 1},
    "audit": {"pictures": 8, "figure_pictures": 8},
    "attack": {"steps": 1, "batch": 1, "pictures": 2, "restarts": 1, "context_steps": 1, "tries": 1, "tuning_steps": 1},
}


@pytest.fixture(scope="module")
def folder(demo, tmp_path_factory):
    torch.manual_seed(0)
    # Every stage together would take hours on a CPU at 512 pixels, so this folder draws at 64.
    unet = UNet2DConditionModel(sample_size=8, cross_attention_dim=768)
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    vae = AutoencoderKL(**blocks, block_out_channels=(128, 256, 512, 512), layers_per_block=2, sample_size=512)
    sizes = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    text_encoder = CLIPTextModel(CLIPTextConfig(**sizes, bos_token_id=0, eos_token_id=2))
    assert [net.num_parameters() for net in (unet, vae, text_encoder)] == [859_520_964, 83_653_863, 123_060_480]
    betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    scheduler = PNDMScheduler(**betas, skip_prk_steps=True, steps_offset=1)
    tokenizer = CLIPTokenizer.from_pretrained(demo.path / "tokenizer", model_max_length=77)
    path = tmp_path_factory.mktemp("sd1")
    StableDiffusionPipeline(vae, text_encoder, tokenizer, unet, scheduler, None, None, None, False).save_pretrained(
        path
    )
    rows = [{"name": name, "kind": "subclass", "family": name} for name in ("fox", "bus", "rose", "apple")]
    rows += [{"name": name, "kind": "subclass", "family": "bird"} for name in ("penguin", "duck")]
    (path / "concepts.json").write_text(json.dumps(rows))
    return path


@pytest.mark.parametrize("method", ["override", "suma"])
def test_every_stage_of_erase_runs(method, folder, tmp_path, monkeypatch):
    # Random weights draw nothing, which `erase` rightly refuses. The audit's own check stays in force.
    monkeypatch.setattr(calibration, "assess_judge", lambda _: Finding("Judge", "held", ""))
    monkeypatch.setattr(calibration, "SCREENING_HITS", 99)
    monkeypatch.setattr("expunge.erasers.suma.elimination.RETAINED_IMAGES", 4)
    monkeypatch.setattr(Case, "shows", lambda _, latents: [False] * len(latents))
    for name in ("text.NEIGHBOUR_IMAGES", "text.SUBJECT_IMAGES", "retain.CHECKED", "trial.IMAGES"):
        monkeypatch.setattr(f"expunge.erasers.override.{name}", 2)
    options = {"method": method, "settings": FEW_STEPS, "audit": method == "override"}
    result = expunge.erase(folder, concept="penguin", out=tmp_path / "out", **options)
    if method == "override":
        assert (result.audit.findings[0].name, result.audit.findings[0].verdict) == ("Judge", "inconclusive")
        assert len(result.audit.figures) == 6
    with safe_open(folder / WEIGHTS, "pt") as old, safe_open(result.model / WEIGHTS, "pt") as new:
        names = old.keys()
        changed = [name for name in names if not torch.equal(old.get_tensor(name), new.get_tensor(name))]
    assert sum("attn2.to_k" in name or "attn2.to_v" in name for name in changed) == 32
    assert len(changed) == 32 if method == "suma" else len(changed) > 250
    assert StableDiffusionPipeline.from_pretrained(result.model)("a fox", num_inference_steps=2).images[0].size == (
        64,
        64,
    )


def test_each_kind_of_step_runs_at_512_pixels(folder, tmp_path):
    settings = resolve(folder, None, FEW_STEPS)
    model = load_model(open_checkpoint(folder), settings.hardware)
    model.network.register_to_config(sample_size=64)
    model, cache = replace(model), Cache(tmp_path, 0, model.device)
    images = model.decode(generate(model, SampleBatch(["a fox"], [0]), settings.sampling, "Drawing"))
    assert images.shape == (1, 3, 512, 512)
    assert images.float().std() > 1

    dataset = LatentDataset(model.encode(images), ["a photo of {}"], ["fox"])
    token = find_soft_prompt(
        Studio(model, settings.sampling, cache),
        dataset,
        model.word_vector("toy"),
        replace(settings.inversion, steps=1),
        Stage("invert"),
    )
    assert 0 < (token - model.word_vector("toy")).norm() < torch.inf
    concept = Concept("fox", "object", "animal", "dog", (), (), (), ())
    case = Case(Studio(model, settings.sampling, cache), concept, None, settings, None)
    start = model.key_values()
    edit = ca.ablate(case, start, [token], Stage("ablate"))
    assert all(0 < (edit[name] - start[name]).norm() < torch.inf for name in start)
