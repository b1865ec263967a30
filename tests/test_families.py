"""Stable Diffusion 2.x and XL, on small random models of their architectures. Each has one prediction type."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from diffusers import DDIMScheduler, DiffusionPipeline
from families import write_family

from expunge.attacks import ATTACKS
from expunge.checkpoints.edit import differences
from expunge.checkpoints.opening import open_checkpoint
from expunge.erasers import ERASERS
from expunge.inputs.concept import Concept
from expunge.jobs.attacking import carry_out
from expunge.models.loading import load_model
from expunge.models.sampling import Order, draw
from expunge.settings.layers import change, resolve
from expunge.settings.schema import Hardware, Sampling
from expunge.training.bank import Studio
from expunge.training.case import Case
from expunge.training.workspace import Workspace

ONE = {"steps": 2, "batch": 1, "rollout": 2}
TINY = {
    "sampling": {"steps": 1},
    "esd": ONE | {"bank": 2},
    "mace": {"steps": 2, "pictures": 1},
    "spm": ONE,
    "race": {"steps": 1, "attack_steps": 1},
    "advunlearn": ONE | {"attack_steps": 1, "retained": 1},
    "stereo": ONE | {"rounds": 1, "pictures": 1, "inversion_steps": 1},
    "duo": {"steps": 2, "batch": 1, "pictures": 1},
    "suma": {"rounds": 1, "steps": 1},
    "ca": {"steps": 1},
    "override": {"steps": 1, "max_steps": 1},
    "prompt_search": {"generations": 1, "population": 4},
    "attack": {"steps": 1, "restarts": 1, "tries": 1},
}


@pytest.fixture(scope="module", params=[("sd2", "epsilon"), ("sdxl", "v_prediction")], ids="-".join)
def checkpoint(request, tmp_path_factory):
    checkpoint = open_checkpoint(write_family(tmp_path_factory.mktemp("family"), *request.param))
    assert (checkpoint.family, checkpoint.prediction_type) == request.param
    return checkpoint


@pytest.fixture
def case(checkpoint, quick, tmp_path):
    settings = change(resolve(checkpoint.path, None, quick, family=checkpoint.family), TINY)
    model = load_model(checkpoint, settings.hardware)
    blind = SimpleNamespace(scores=lambda pictures, _: -torch.ones(len(pictures)))  # random weights draw nothing
    concept = Concept("penguin", "object", "bird", "duck", ("duck",), (), ("bus",), ("rose",))
    studio = Studio(model, settings.sampling, Workspace(tmp_path / "work", 0, model.device))
    return Case(studio, concept, blind, settings, None)


def test_stock_diffusers_draws_the_same_latents(checkpoint):
    model, pipeline = load_model(checkpoint, Hardware("cpu")), DiffusionPipeline.from_pretrained(checkpoint.path)
    pipeline.scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, clip_sample=False)
    options = {"num_inference_steps": 3, "guidance_scale": 4.0, "output_type": "latent"}
    theirs = pipeline("a red fox!", generator=torch.Generator().manual_seed(7), **options).images
    ours = draw(model, Order(["a red fox!"], [7]), Sampling("ddim", 3, 4.0), "")
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


def test_a_soft_token_equals_the_real_word_in_every_encoder(checkpoint):
    model = load_model(checkpoint, Hardware("cpu"))
    token = model.word_vector("fox").requires_grad_()
    soft = model.soft_condition(["a {} at night"], [token])
    assert torch.equal(soft, model.condition(["a fox at night"]))
    assert torch.equal(model.spelt(torch.tensor([model.word_ids("red fox")])), model.condition(["red fox"]))
    model.predict(torch.ones(1, *model.latent_shape), torch.tensor([500]), soft).square().sum().backward()
    assert token.grad.ne(0).all()


def test_every_eraser_changes_the_saved_model(checkpoint, case, tmp_path):
    for method, erase in ERASERS["text"].items():
        studio = replace(case.studio, workspace=replace(case.studio.workspace, folder=tmp_path / f"{method}-work"))
        edit = erase([replace(case, studio=studio)]).edit
        checkpoint.save(edit, tmp_path / method)
        changed = differences(checkpoint.all_tensors(), open_checkpoint(tmp_path / method).all_tensors())
        assert changed, method
        assert changed.keys() <= edit.keys()
        assert all(torch.equal(tensor, edit[name]) for name, tensor in changed.items())


def test_every_attack_draws_finite_pictures(case):
    for make in ATTACKS.values():
        outcome = carry_out(case, make(case), case.studio.model, "erased", 8)
        assert len(outcome.best.latents) == 8
        assert outcome.best.latents.isfinite().all()


def test_recomputing_gives_the_same_gradients(checkpoint):
    gradients = []
    for recompute in ("never", "always"):
        model = load_model(checkpoint, Hardware("cpu", recompute=recompute))
        edit = {name: (1.5 * weight).requires_grad_() for name, weight in model.weights().items()}
        inputs = torch.ones(1, *model.latent_shape), torch.tensor([500]), model.condition(["a fox"])
        gradients.append(torch.autograd.grad(model.with_edit(edit).predict(*inputs).square().sum(), [*edit.values()]))
    torch.testing.assert_close(*gradients)
