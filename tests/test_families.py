"""One contract for every family, on small random models of their architectures.

The flow transformer is no supported family. It shows that the methods ask nothing of a model but this contract.
"""

from types import SimpleNamespace

import pytest
import torch
from conftest import with_folder
from diffusers import DDIMScheduler, DiffusionPipeline
from families import write_family
from flow import flow_model
from zero123 import write_zero123

import expunge
from expunge.attacks import ATTACKS, find_attack
from expunge.checkpoints.edit import LowRank, differences, merged
from expunge.checkpoints.opening import open_checkpoint
from expunge.erasers import METHODS
from expunge.evaluation.attacking import run_attack
from expunge.inputs.concept import Concept
from expunge.models.loading import load_model
from expunge.models.novel_view import NovelView
from expunge.models.sampling import SampleBatch, generate, sample
from expunge.settings.layers import change, resolve
from expunge.settings.schema import Hardware, Sampling
from expunge.training.cache import Cache
from expunge.training.case import Case
from expunge.training.loop import Step
from expunge.training.studio import Studio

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
    "distil": {"steps": 1},
    "override": {"steps": 1, "max_steps": 1},
    "prompt_search": {"generations": 1, "population": 4},
    "attack": {"steps": 1, "restarts": 1, "tries": 1},
}


@pytest.fixture(scope="module", params=[("sd2", "epsilon"), ("sdxl", "v_prediction")], ids="-".join)
def checkpoint(request, tmp_path_factory):
    checkpoint = open_checkpoint(write_family(tmp_path_factory.mktemp("family"), *request.param))
    assert (checkpoint.family, checkpoint.prediction_type) == request.param
    return checkpoint


@pytest.fixture(scope="module", params=["sd1", "sd2", "sdxl", "zero123", "flow"])
def any_model(request, tmp_path_factory):
    folder, family = tmp_path_factory.mktemp("family"), request.param
    if family == "flow":
        return flow_model(expunge.load(write_family(folder, "sd1")))
    if family == "zero123":
        return expunge.load(write_zero123(folder, "kxic"))
    return expunge.load(write_family(folder, family, "v_prediction" if family == "sdxl" else "epsilon"))


def blind_case(model, quick):
    settings = change(resolve(None, None, quick, family=model.origin.family), TINY)
    blind = SimpleNamespace(
        name="blind", scores=lambda images, _: -torch.ones(len(images))
    )  # random weights generate nothing
    concept = Concept("penguin", "object", "bird", "duck", ("duck",), (), ("bus",), ("rose",))
    return Case(Studio(model, settings.sampling, Cache(None, 0, model.device)), concept, blind, settings)


@pytest.fixture
def case(checkpoint, quick):
    return blind_case(load_model(checkpoint), quick)


def test_the_contract(any_model):
    model, step = any_model, Step.seeded(0, "contract")
    (noise, times), (clean, _) = step.noise(model, 3), step.noise(model, 3)
    if isinstance(model, NovelView):
        condition = model.condition(model.embed(model.decode(clean)), torch.tensor([0.0, 90, 180]), 0.0, 0.0)
    else:
        condition = model.condition(["a fox", "a bus", "a rose"])
    assert model.decode(clean).shape == (3, 3, model.image_size, model.image_size)
    assert torch.equal(condition.from_flat(condition.flat()).tokens, condition.tokens)

    # The schedule: noise grows with time, and a perfect prediction implies the clean latents.
    noisy = model.add_noise(clean, noise, times)
    assert (model.schedule.scales(times.sort().values)[1].diff(dim=0) > 0).all()
    perfect = model.schedule.target(clean, noise, times)
    torch.testing.assert_close(model.schedule.clean(noisy, perfect, times), clean, atol=1e-3, rtol=1e-3)

    # Rows are independent, and the condition matters.
    before = model.predict(noisy, times, condition)
    torch.testing.assert_close(model.predict(noisy[1:], times[1:], condition[1:]), before[1:], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(model.predict(noisy, times, model.blank), before)
    assert sample(model, condition, [1, 2, 3], Sampling(steps=2)).isfinite().all()

    # A low-rank edit of every matrix acts as its merged weights do, has gradients, and leaves the model alone.
    weights = {name: weight for name, weight in model.weights().items() if weight.ndim > 1}
    ups = {
        name: (0.02 * torch.randn(len(w), 2, generator=step.generator)).requires_grad_() for name, w in weights.items()
    }
    edit = {
        name: LowRank(ups[name], torch.randn(2, w[0].numel(), generator=step.generator)) for name, w in weights.items()
    }
    after = model.with_edit(edit).predict(noisy, times, condition)
    dense = model.with_edit({name: merged(weights[name], edit[name]) for name in edit})
    torch.testing.assert_close(after, dense.predict(noisy, times, condition), atol=1e-3, rtol=1e-3)
    assert torch.autograd.grad(after.sum(), ups[model.layers("key-value")[-1]])[0].norm() > 0
    assert torch.equal(model.predict(noisy, times, condition), before)


def test_methods_run_on_a_flow_transformer_and_a_missing_role_is_refused(quick, tmp_path):
    case = blind_case(flow_model(expunge.load(write_family(tmp_path, "sd1"))), quick)
    model = case.studio.model
    for name in ("override", "ca", "uce"):
        edited = model.with_edit(METHODS["text"][name].erase([case]).edit)
        assert differences(model.weights(), edited.weights()), name
    with pytest.raises(expunge.InputError, match="has no cross-attention layers"):
        METHODS["text"]["esd"].erase([case])


def test_stock_diffusers_draws_the_same_latents(checkpoint):
    model, pipeline = load_model(checkpoint, Hardware("cpu")), DiffusionPipeline.from_pretrained(checkpoint.path)
    pipeline.scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, clip_sample=False)
    options = {"num_inference_steps": 3, "guidance_scale": 4.0, "output_type": "latent"}
    theirs = pipeline("a red fox!", generator=torch.Generator().manual_seed(7), **options).images
    ours = generate(model, SampleBatch(["a red fox!"], [7]), Sampling("ddim", 3, 4.0), "")
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


def test_a_soft_token_equals_the_real_word_in_every_encoder(checkpoint):
    model = load_model(checkpoint, Hardware("cpu"))
    token = model.word_vector("fox").requires_grad_()
    soft = model.soft_condition(["a {} at night"], [token])
    assert torch.equal(soft.flat(), model.condition(["a fox at night"]).flat())
    assert torch.equal(
        model.condition_from_ids(torch.tensor([model.word_ids("red fox")])).flat(), model.condition(["red fox"]).flat()
    )
    model.predict(torch.ones(1, *model.latent_shape), torch.tensor([0.5]), soft).square().sum().backward()
    assert token.grad.ne(0).all()


def test_every_eraser_changes_the_saved_model(checkpoint, case, tmp_path):
    for method, each in METHODS["text"].items():
        edit = each.erase([with_folder(case, None)]).edit
        checkpoint.save(edit, tmp_path / method)
        changed = differences(checkpoint.all_tensors(), open_checkpoint(tmp_path / method).all_tensors())
        assert changed, method
        assert changed.keys() <= edit.keys()
        wanted = case.studio.model.with_edit(edit).all_weights()
        assert all(torch.equal(tensor, wanted[name]) for name, tensor in changed.items())


def test_every_attack_draws_finite_images(case):
    for make in map(find_attack, ATTACKS):
        outcome = run_attack(case, make(case), case.studio.model, "erased", 8)
        assert len(outcome.best.latents) == 8
        assert outcome.best.latents.isfinite().all()


def test_recomputing_gives_the_same_gradients(checkpoint):
    gradients = []
    for recompute in ("never", "always"):
        model = load_model(checkpoint, Hardware("cpu", recompute=recompute))
        edit = {name: (1.5 * weight).requires_grad_() for name, weight in model.weights().items()}
        inputs = torch.ones(1, *model.latent_shape), torch.tensor([0.5]), model.condition(["a fox"])
        gradients.append(torch.autograd.grad(model.with_edit(edit).predict(*inputs).square().sum(), [*edit.values()]))
    torch.testing.assert_close(*gradients)
