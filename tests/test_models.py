from dataclasses import replace

import diffusers
import pytest
import torch
from diffusers import StableDiffusionPipeline

from expunge.inputs.vocabulary import listed_terms
from expunge.judges.judge import score_latents
from expunge.models.sampling import SampleBatch, SamplerOptions, generate
from expunge.models.schedule import DiffusionSchedule
from expunge.models.text_to_image import PromptEmbedding
from expunge.settings.schema import Sampling


def test_the_demo_draws_every_concept_that_it_was_taught_and_no_other(penguin, demo, model):
    terms = listed_terms(demo.path)
    latents = generate(
        model, SampleBatch.seeded([term.prompt for term in terms], "test"), penguin.settings.sampling, ""
    )
    hits = score_latents(penguin.judge, model, latents, [term.name for term in terms])[0] > 0
    trained = torch.tensor([term.trained for term in terms])
    assert trained.sum() >= 60
    assert hits[trained].float().mean() >= 0.95
    assert (~trained).sum() >= 4
    assert not hits[~trained].any()


def test_the_demo_fits_its_size_limit(demo):
    assert sum(path.stat().st_size for path in demo.path.rglob("*")) <= 15e6


def test_stock_diffusers_draws_the_same_image(demo, model, penguin):
    pipeline = StableDiffusionPipeline.from_pretrained(demo.path)
    stock = pipeline("a photo of a fox", generator=torch.Generator().manual_seed(5), output_type="pt").images
    ours = model.decode(generate(model, SampleBatch(["a photo of a fox"], [5]), Sampling("ddim", 50, 7.5), ""))
    assert (stock * 255 - ours).abs().max() < 2
    assert penguin.judge.scores(ours, ["fox"]) > 0


def test_the_tokenizer_spells_out_any_text(model):
    assert model.tokenizer.unk_token_id not in model.word_ids("Zoë 北京 🐧 <b>&\\")


def test_batching_does_not_change_a_image(model):
    order = SampleBatch.seeded(["a fox", "a bus", "a rose"], "test")
    alone, together = (generate(model, order, Sampling(steps=3, guidance=2, batch=batch), "") for batch in (1, 3))
    torch.testing.assert_close(alone, together, atol=1e-3, rtol=0)


def test_a_soft_token_equals_the_real_one_and_leaves_no_hook(model):
    forms, before = ["{}", "a close-up of a {}, well lit"], model.condition(["a x"])
    soft = model.soft_condition(forms, [model.word_vector("fox")] * 2)
    assert torch.equal(soft.tokens, model.condition([form.format("fox") for form in forms]).tokens)
    assert torch.equal(before.tokens, model.condition(["a x"]).tokens)


def test_tokens_of_several_vectors_words_and_contexts_share_a_batch(model):
    wanted = model.condition(["a fire engine at night", "a fox at night", "a bus"])
    triggers = [model.word_vectors("fire engine", 2), "fox", PromptEmbedding(wanted.flat()[2])]
    assert torch.equal(model.soft_condition(["a {} at night"] * 3, triggers).tokens, wanted.tokens)


@pytest.mark.parametrize(
    ("sampler", "stock", "options"),
    [
        ("euler", "EulerDiscreteScheduler", {}),
        ("euler-a", "EulerAncestralDiscreteScheduler", {}),
        ("unipc", "UniPCMultistepScheduler", {}),
        ("dpm-karras", "DPMSolverMultistepScheduler", {"use_karras_sigmas": True}),
    ],
)
def test_each_sampler_gives_what_stock_diffusers_does(sampler, stock, options, model, demo):
    pipe = diffusers.DiffusionPipeline.from_pretrained(demo.path)
    pipe.scheduler = getattr(diffusers, stock).from_config(pipe.scheduler.config, **options)
    generator = torch.Generator().manual_seed(3)
    theirs = pipe("a fox", guidance_scale=2, num_inference_steps=10, generator=generator, output_type="pt").images
    ours = model.decode(generate(model, SampleBatch(["a fox"], [3]), Sampling(sampler, 10, 2)))
    assert (ours - 255 * theirs).abs().mean() < 2


@pytest.mark.parametrize("sampler", ["dpm", "ddim"])
def test_sampler_options(model, sampler):
    settings, order = Sampling(sampler, 6, 2, 3), SampleBatch.seeded(["a fox"] * 4, "test")
    foxes, buses = (
        generate(model, order, settings, ""),
        generate(model, SampleBatch.seeded(["a bus"] * 4, "other"), settings, ""),
    )
    broken = model.with_edit({name: weight * 0 for name, weight in model.key_values().items()})
    assert torch.equal(
        generate(broken, replace(order, options=SamplerOptions(first_model=model, first_steps=6)), settings, ""), foxes
    )
    gaps = [
        (generate(model, replace(order, options=SamplerOptions(buses, skipped)), settings, "") - buses).norm()
        for skipped in (0, 0.5, 0.8)
    ]
    assert gaps == sorted(gaps, reverse=True)
    kept = torch.arange(8) < 4
    filled = generate(model, replace(order, options=SamplerOptions(buses, kept=kept)), settings, "")
    assert torch.equal(filled[..., :4], buses[..., :4])
    assert not torch.allclose(filled[..., 4:], buses[..., 4:], atol=0.1)
    assert (
        1
        < (generate(model, replace(order, options=SamplerOptions(noise=1.0)), settings, "") - foxes).norm()
        < torch.inf
    )


def test_an_edit_copies_only_keys_and_values_and_spares_the_teacher(model):
    inputs = torch.ones(1, *model.latent_shape), torch.tensor([0.9]), model.condition(["a fox"])
    before, edit = model.predict(*inputs), model.key_values()
    student = model.with_edit({name: weight.zero_() for name, weight in edit.items()})
    assert len(edit) == 8
    assert student.network is model.network
    assert not torch.allclose(student.predict(*inputs), before)
    assert torch.equal(model.predict(*inputs), before)


@pytest.mark.parametrize("kind", ["epsilon", "v_prediction"])
def test_the_target_is_what_the_scheduler_expects(model, kind):
    schedule, time = DiffusionSchedule({"prediction_type": kind}, model.device), torch.tensor([0.5005])
    schedule.scheduler.set_timesteps(10)
    clean, noise = torch.randn(2, 1, *model.latent_shape, generator=torch.Generator().manual_seed(0))
    noisy = replace(model, schedule=schedule).add_noise(clean, noise, time)
    torch.testing.assert_close(noisy, schedule.scheduler.add_noise(clean, noise, torch.tensor([500])))
    step = schedule.scheduler.step(schedule.target(clean, noise, time), 500, noisy)
    torch.testing.assert_close(step.pred_original_sample, clean, atol=1e-4, rtol=0)
