import random
from dataclasses import replace

import pytest
import torch

from expunge.checkpoints.edit import LowRank
from expunge.erasers import override
from expunge.erasers.override.controller import DriftController
from expunge.erasers.override.pairs import partners
from expunge.erasers.override.text import trainer
from expunge.judges.judge import hits
from expunge.models.loading import load_model
from expunge.settings.schema import Hardware
from expunge.training import update
from expunge.training.loop import Step

BRIEF = {"steps": 2, "max_steps": 2, "pictures": 4, "rehearsed": 4, "trial_steps": 1, "words": False}


@pytest.fixture
def brief(vary, quick):
    def case(**changes):
        varied = vary(override=BRIEF, **changes)
        return replace(varied, concept=replace(varied.concept, neighbours=varied.concept.neighbours[:2]))

    return case


def test_partners_keep_the_scene_and_lose_the_concept(vary, model):
    aligned, unaligned = vary(), vary(override={"pairs": "unaligned"})
    # A caption that names no scene, as with a user's images: only the image can carry it over.
    dataset = aligned.generated("eraser", 12)
    dataset = replace(dataset, templates=["a photo of {}"] * len(dataset))
    near, far = partners(aligned, dataset), partners(unaligned, dataset)
    assert not any(aligned.shows(near))
    assert all(hits(aligned.judge, model, near, aligned.concept.replacement))
    corners = [model.decode(latents)[..., :4, :4].float() for latents in (dataset.latents, near, far)]
    assert (corners[1] - corners[0]).abs().mean() < (corners[2] - corners[0]).abs().mean() / 2


@pytest.mark.parametrize("sensitivity", [1e5, 1e6, 1e7, 1e8])
def test_the_controller_settles_inside_the_budget_however_touchy_the_model(sensitivity):
    controller, chance, drifts = DriftController.begin(1, 16), random.Random(0), []
    for _ in range(150):
        drifts.append(sensitivity * controller.notes["rate"] ** 2 * 16 / controller.notes["weight"])
        controller.observe([drifts[-1] * chance.expovariate(1) for _ in range(10)], [0] * 10)
    assert all(0.5 < drift < 1.2 for drift in drifts[-20:])


def test_an_update_over_the_budget_is_scaled_back_inside(brief):
    training = trainer([brief()])
    generator = torch.Generator().manual_seed(0)
    wild = {name: 0.2 * torch.randn(zero.shape, generator=generator) for name, zero in training.update.start().items()}
    change, drift = training.confine(wild)
    assert 0.5 * training.settings.budget < drift <= training.settings.budget
    assert all(change[name].norm() < wild[name].norm() for name in wild)


def test_small_passes_give_the_same_gradient_and_the_adversary_leaves_the_weights_alone(brief):
    training = trainer([brief()])

    def gradients(pass_size):
        training.model = replace(training.model, pass_size=pass_size)
        training.controller = DriftController.begin(len(training.retain.groups), 16)
        tensors = training.update.start() | {
            f"token:{i}": key for i, key in enumerate(training.targets[0].first_adversaries())
        }
        tensors = {name: tensor.clone().requires_grad_() for name, tensor in tensors.items()}
        terms = list(training.loss(tensors, Step.seeded(0, "test")))
        weight = tensors["update:conv_in.weight"]
        assert torch.autograd.grad(terms[0], weight, allow_unused=True) == (None,)
        return len(terms), torch.autograd.grad(sum(terms[1:]), weight)[0]

    (few, whole), (many, split) = gradients(64), gradients(5)
    assert few < many
    torch.testing.assert_close(whole, split, rtol=1e-3, atol=1e-5)


def test_where_memory_is_short_the_update_has_low_rank_and_trains_in_half_precision(brief, demo, monkeypatch):
    monkeypatch.setattr(update, "memory", lambda _: 10**6)
    case = brief(hardware={"rank": 2}, sampling={"steps": 2})
    half = load_model(demo, Hardware(precision="float16"))
    trainer([case])  # generates the images, which is slow in half precision
    erasure = override.METHOD.erase([case.on(half)])
    assert all(isinstance(value, LowRank) for value in erasure.edit.values())
    change = (half.with_edit(erasure.edit).weights()["conv_out.weight"] - half.weights()["conv_out.weight"]).flatten(1)
    assert (erasure.rank, torch.linalg.matrix_rank(change, rtol=0.01)) == (2, 2)
