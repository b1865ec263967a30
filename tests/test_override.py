import random
from dataclasses import replace

import pytest
import torch

from expunge.checkpoints.edit import LowRank
from expunge.erasers import override, styles
from expunge.erasers.override import adversaries
from expunge.erasers.override.adversaries import Adversary, Pool
from expunge.erasers.override.controller import DriftController
from expunge.erasers.override.pairs import edited, generated_pairs
from expunge.erasers.override.text import trainer
from expunge.erasers.styles import find_styles, styled_templates
from expunge.inputs.variations import is_audited
from expunge.judges.judge import hits
from expunge.models.loading import load_model
from expunge.settings.schema import Hardware
from expunge.training import update
from expunge.training.cache import Stage
from expunge.training.loop import Step

BRIEF = {
    "steps": 2,
    "max_steps": 2,
    "pictures": 4,
    "rehearsed": 4,
    "trial_steps": 1,
    "words": False,
    "styles": 0,
    "adversaries": 4,
}


@pytest.fixture
def brief(vary, quick):
    def case(**changes):
        varied = vary(override=BRIEF, **changes)
        return replace(varied, concept=replace(varied.concept, neighbours=varied.concept.neighbours[:2]))

    return case


def corners(model, latents):
    return model.decode(latents)[..., :4, :4].float()


@pytest.mark.parametrize("given", [False, True])
def test_partners_keep_the_scene_and_are_the_replacement(vary, model, given):
    # A caption that names no scene, as with a user's images: only the image or its noise can carry it over.
    forms, changes = ["a photo of {}"] * 12, []
    for case in (vary(), vary(override={"pairs": "unaligned"})):
        pairs = generated_pairs(case, forms, Stage("pairs"))
        partners = edited(case, pairs.images) if given else pairs.partners
        assert not any(case.shows(partners))
        assert all(hits(case.judge, model, partners, case.concept.replacement))
        changes.append((corners(model, partners) - corners(model, pairs.images.latents)).abs().mean())
    assert changes[0] < changes[1] / 2


def test_the_search_finds_the_models_own_styles_by_other_words_than_the_audits(vary, model):
    case = vary()
    found = find_styles(case, 4)
    assert not any(map(is_audited, found))
    forms = [form for style in found for form in styled_templates(style, 4)]
    latents = case.studio.dataset(forms, ["penguin"] * len(forms), Stage("styled")).latents
    assert sum(case.shows(latents)) >= 0.75 * len(forms)
    seen = [
        style for style in ("neon", "blueprint", "sketch", "sepia") if sum(hits(case.judge, model, latents, style)) >= 2
    ]
    assert len(seen) >= 3


def test_a_sexual_concept_is_joined_with_no_word_of_the_vocabulary(penguin):
    stand_in = replace(penguin, concept=replace(penguin.concept, sexual=True))
    assert set(styles._candidates(stand_in)) == set(styles.SOBER)
    assert "cyanotype" in styles._candidates(penguin)


def test_every_search_keeps_an_adversary_and_the_rest_restart_where_the_trial_found_the_concept(model):
    pool = Pool([torch.zeros(4, 128) for _ in range(8)], Pool.first_notes(8, 3))
    pool.recruit([Adversary(torch.full((4, 128), float(search)), search) for search in range(3)], [0, 0, 1])
    assert (pool.adversaries[2].search, pool.tokens[2].mean(), pool.tokens[1].mean()) == (2, 2, 0)
    places = []
    for index in range(12 * adversaries.LIFE):
        pool.advance(model, ["bird"], Step.seeded(0, "test", index))
        assert pool.notes["searches"][:3] == [0, 1, 2]
        places += pool.notes["searches"][3:]
    assert all(token.std() > 0 for token in pool.tokens)
    assert places.count(2) > places.count(0) + places.count(1) > 0


def test_held_out_images_never_train_and_guidance_multiplies_their_drift(brief):
    training = trainer([brief()])
    retain, count = training.retain, len(training.retain.images)
    retain = replace(retain, images=retain.images[list(range(count)) * 5], shares=torch.ones(5 * count))
    _, rows = retain.batch(400, [1.0] * 5 * count, Step.seeded(0, "test"))
    assert set(range(5 * count)) - set(rows) == set(range(9, 5 * count, 10))
    student = training.model.with_edit(training.update.edit(wild(training, 0.05)))
    plain, guided = (replace(retain, guidance=scale).guided_distance(student, 0) for scale in (1, 7.5))
    assert guided > 5 * plain > 0


def wild(training, spread):
    generator = torch.Generator().manual_seed(0)
    return {
        name: spread * torch.randn(zero.shape, generator=generator) for name, zero in training.update.start().items()
    }


@pytest.mark.parametrize("sensitivity", [1e5, 1e6, 1e7, 1e8])
def test_the_controller_settles_inside_the_budget_however_touchy_the_model(sensitivity):
    controller, chance, drifts = DriftController.begin(1, 16), random.Random(0), []
    for _ in range(150):
        drifts.append(sensitivity * controller.notes["rate"] ** 2 * 16 / controller.notes["weight"])
        controller.observe([drifts[-1] * chance.expovariate(1) for _ in range(10)], [0] * 10)
    assert all(0.5 < drift < 1.2 for drift in drifts[-20:])


@pytest.mark.parametrize("budgets", [{"guided_budget": 100}, {"budget": 1, "guided_budget": 0.05}])
def test_an_update_over_either_budget_is_scaled_back_inside(brief, budgets):
    training = trainer([brief()])
    training.settings, start = replace(training.settings, **budgets), wild(training, 0.2)
    change, drift, guided = training.confine(start)
    assert 0.5 < max(drift / training.settings.budget, guided / training.settings.guided_budget) <= 1
    assert all(change[name].norm() < start[name].norm() for name in start)


def test_small_passes_give_the_same_gradient_and_the_adversary_leaves_the_weights_alone(brief):
    training = trainer([brief()])

    def gradients(pass_size):
        training.model = replace(training.model, pass_size=pass_size)
        training.controller = DriftController.begin(len(training.retain.images), 16)
        tensors = {name: tensor.clone().requires_grad_() for name, tensor in training.start().items()}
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
