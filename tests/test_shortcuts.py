"""What saves time or memory must give the plain loop's losses and gradients."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from diffusers import StableDiffusionPipeline

from benchmarks.plain import Plain, Recipe
from expunge.erasers import ca, duo
from expunge.models.denoiser import autocast
from expunge.training import loop
from expunge.training.inversion import inversion_terms
from expunge.training.loop import Step
from expunge.training.rollouts import stored_rollouts


@pytest.fixture
def plain(demo):
    return Plain(StableDiffusionPipeline.from_pretrained(demo.path), Recipe())


def first_step(monkeypatch, erase, case):
    """The loss and the gradients of a method's first step, with its tensors moved off their start."""
    found = []

    def probe(training):
        step = Step.seeded(0, "probe")
        for tensor in training.tensors.values():
            tensor.data += 0.01 * torch.randn(tensor.shape, generator=step.generator)
        terms = training.loss(training.tensors, Step.seeded(0, "step"))
        loss = terms if isinstance(terms, torch.Tensor) else sum(terms)
        found.extend([training.tensors, loss, torch.autograd.grad(loss, [*training.tensors.values()])])
        return training.tensors

    monkeypatch.setattr(loop.Training, "finish", probe)
    erase(case)
    return found


def test_inversions_side_by_side_in_small_passes_match_a_plain_loop_for_each(penguin, model, plain):
    dataset, keys = penguin.dataset("audit", 32), [model.word_vector(word).requires_grad_() for word in ("toy", "bus")]
    loss = sum(inversion_terms(replace(model, pass_size=3), dataset, keys, 2, Step.seeded(0, "s"), 0))
    ours = torch.autograd.grad(loss, keys)

    batch, (noise, times) = dataset.sample(step := Step.seeded(0, "s"), 4), step.noise(model, 4)
    rows = [plain.add_token(f"<{index}>", key) for index, key in enumerate(keys)]
    plain.table.requires_grad_()
    context = plain.context([form.format(f"<{row // 2}>") for row, form in enumerate(batch.templates)])
    times = model.schedule.timesteps(times)
    predicted = plain.unet(plain.noising.add_noise(batch.latents, noise, times), times, context).sample
    theirs = 2 * F.mse_loss(predicted, plain.noising.get_velocity(batch.latents, noise, times))
    torch.testing.assert_close(loss, theirs, rtol=1e-3, atol=1e-5)
    torch.testing.assert_close(
        torch.stack(ours), torch.autograd.grad(theirs, plain.table)[0][rows], rtol=1e-2, atol=1e-5
    )


def test_ablation_through_an_edit_matches_a_trained_copy_of_the_network(vary, model, plain, monkeypatch):
    case = vary(ca={"pictures": 4, "batch": 2})
    case = replace(case, studio=replace(case.studio, model=replace(model, pass_size=1)))
    edit, loss, ours = first_step(monkeypatch, ca.erase, case)
    batch = ca.anchors(case).sample(step := Step.seeded(0, "step"), 2)
    noise, times = step.noise(model, 2, case.settings.ca.focus)
    times = model.schedule.timesteps(times)
    noisy = plain.noising.add_noise(batch.latents, noise, times)
    wanted = plain.unet(noisy, times, plain.context(batch.prompts)).sample
    plain.unet.load_state_dict(edit, strict=False)
    weights = [plain.unet.get_parameter(name).requires_grad_() for name in edit]
    shown = plain.context([form.format("penguin") for form in batch.templates])
    theirs = F.mse_loss(plain.unet(noisy, times, shown).sample, wanted)
    torch.testing.assert_close((loss, ours), (theirs, torch.autograd.grad(theirs, weights)), rtol=1e-3, atol=1e-5)


def test_duo_in_small_passes_matches_one_pass(vary, model, monkeypatch):
    case, results = vary(duo={"pictures": 4, "batch": 2}), []
    for size in (3, 6):
        studio = replace(case.studio, model=replace(model, pass_size=size))
        results.append(first_step(monkeypatch, duo.erase, replace(case, studio=studio))[1:])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


def test_stored_targets_are_those_that_the_teacher_gives(model, plain):
    condition = model.condition(["penguin", "a fox", "bus"])
    stored = stored_rollouts(replace(model, pass_size=2), condition, 3, 1.5, Step.seeded(0, "s"))
    for latents, time, wanted in zip(
        stored["latents"], model.schedule.timesteps(stored["times"]), stored["targets"], strict=True
    ):
        unguided, guided = (
            plain.unet(latents, time, each.tokens).sample for each in (model.blank.expand(3), condition)
        )
        torch.testing.assert_close(wanted, unguided - 1.5 * (guided - unguided), rtol=1e-3, atol=1e-3)


def test_bfloat16_gives_nearly_the_same_gradient_and_never_draws_what_is_counted(penguin, model):
    rough, dataset = replace(model, has_bfloat16=True), penguin.dataset("audit", 32)
    inputs = *Step.seeded(0, "s").noise(model, 8), model.condition(dataset.prompts[:8])

    def gradient():
        edit = {name: weight.clone().requires_grad_() for name, weight in model.weights().items()}
        loss = F.mse_loss(rough.with_edit(edit).predict(*inputs), dataset.latents[:8])
        return torch.cat([each.flatten() for each in torch.autograd.grad(loss, [*edit.values()])])

    exact = gradient()
    with autocast():
        assert 0 < (gradient() - exact).norm() < 0.1 * exact.norm()
    assert torch.equal(rough.predict(*inputs), replace(model, has_bfloat16=False).predict(*inputs))
