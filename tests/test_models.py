from dataclasses import replace

import pytest
import torch
from diffusers import DDIMScheduler, StableDiffusionPipeline

from expunge.inputs.vocabulary import listed_terms
from expunge.judges.judge import score_latents
from expunge.models.sampling import Order, Route, draw
from expunge.models.text_to_image import Context
from expunge.settings.schema import Sampling


def test_the_demo_draws_every_concept_that_it_was_taught_and_no_other(penguin, demo, model):
    terms = listed_terms(demo.path)
    latents = draw(model, Order.seeded([term.prompt for term in terms], "test"), penguin.settings.sampling, "")
    hits = score_latents(penguin.judge, model, latents, [term.name for term in terms])[0] > 0
    trained = torch.tensor([term.trained for term in terms])
    assert trained.sum() >= 60
    assert hits[trained].float().mean() >= 0.95
    assert (~trained).sum() >= 4
    assert not hits[~trained].any()


def test_the_demo_fits_its_size_limit(demo):
    assert sum(path.stat().st_size for path in demo.path.rglob("*")) <= 15e6


def test_stock_diffusers_draws_the_same_picture(demo, model, penguin):
    pipeline = StableDiffusionPipeline.from_pretrained(demo.path)
    stock = pipeline("a photo of a fox", generator=torch.Generator().manual_seed(5), output_type="pt").images
    ours = model.decode(draw(model, Order(["a photo of a fox"], [5]), Sampling("ddim", 50, 7.5), ""))
    assert (stock * 255 - ours).abs().max() < 2
    assert penguin.judge.scores(ours, ["fox"]) > 0


def test_the_tokenizer_spells_out_any_text(model):
    assert model.tokenizer.unk_token_id not in model.word_ids("Zoë 北京 🐧 <b>&\\")


def test_batching_does_not_change_a_picture(model):
    order = Order.seeded(["a fox", "a bus", "a rose"], "test")
    alone, together = (draw(model, order, Sampling(steps=3, guidance=2, batch=batch), "") for batch in (1, 3))
    torch.testing.assert_close(alone, together, atol=1e-3, rtol=0)


def test_a_soft_token_equals_the_real_one_and_leaves_no_hook(model):
    forms, before = ["{}", "a close-up of a {}, well lit"], model.condition(["a x"])
    soft = model.soft_condition(forms, [model.word_vector("fox")] * 2)
    assert torch.equal(soft, model.condition([form.format("fox") for form in forms]))
    assert torch.equal(before, model.condition(["a x"]))


def test_tokens_of_several_vectors_words_and_contexts_share_a_batch(model):
    wanted = model.condition(["a fire engine at night", "a fox at night", "a bus"])
    fillings = [model.word_vectors("fire engine", 2), "fox", Context(wanted[2])]
    assert torch.equal(model.soft_condition(["a {} at night"] * 3, fillings), wanted)


@pytest.mark.parametrize("sampler", ["dpm", "ddim"])
def test_routes_through_sampling(model, sampler):
    settings, order = Sampling(sampler, 6, 2, 3), Order.seeded(["a fox"] * 4, "test")
    foxes, buses = draw(model, order, settings, ""), draw(model, Order.seeded(["a bus"] * 4, "other"), settings, "")
    broken = model.with_edit({name: weight * 0 for name, weight in model.key_values().items()})
    assert torch.equal(draw(broken, order.by(Route(opener=model, opening=6)), settings, ""), foxes)
    gaps = [(draw(model, order.by(Route(buses, skipped)), settings, "") - buses).norm() for skipped in (0, 0.5, 0.8)]
    assert gaps == sorted(gaps, reverse=True)
    kept = torch.arange(8) < 4
    filled = draw(model, order.by(Route(buses, kept=kept)), settings, "")
    assert torch.equal(filled[..., :4], buses[..., :4])
    assert not torch.allclose(filled[..., 4:], buses[..., 4:], atol=0.1)
    assert 1 < (draw(model, order.by(Route(noise=1.0)), settings, "") - foxes).norm() < torch.inf


def test_an_edit_copies_only_keys_and_values_and_spares_the_teacher(model):
    inputs = torch.ones(1, *model.latent_shape), torch.tensor([900]), model.condition(["a fox"])
    before, edit = model.predict(*inputs), model.key_values()
    student = model.with_edit({name: weight.zero_() for name, weight in edit.items()})
    assert len(edit) == 8
    assert student.unet is model.unet
    assert not torch.allclose(student.predict(*inputs), before)
    assert torch.equal(model.predict(*inputs), before)


@pytest.mark.parametrize("kind", ["epsilon", "v_prediction"])
def test_the_target_is_what_the_scheduler_expects(model, kind):
    schedule = DDIMScheduler(prediction_type=kind, clip_sample=False)
    schedule.set_timesteps(10)
    other, time = replace(model, schedule=schedule), torch.tensor([500])
    clean, noise = torch.randn(2, 1, *model.latent_shape, generator=torch.Generator().manual_seed(0))
    step = schedule.step(other.target(clean, noise, time), 500, other.add_noise(clean, noise, time))
    torch.testing.assert_close(step.pred_original_sample, clean, atol=1e-4, rtol=0)
    other.predict = lambda *_: other.target(clean, noise, time)
    torch.testing.assert_close(
        other.estimate(other.add_noise(clean, noise, time), time, None), clean, atol=1e-4, rtol=0
    )
