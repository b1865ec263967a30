from dataclasses import replace

import pytest
import torch

from expunge import RunError
from expunge.models.loading import load_model
from expunge.settings.schema import Hardware, Inversion
from expunge.training import loop
from expunge.training.cache import Cache, Stage
from expunge.training.inversion import find_soft_prompt, inversion_terms


def run(model, folder, loss):
    cache = Cache(folder, 0, model.device)
    start = {"x": torch.zeros(3)}
    notes = {"sum": 0}

    def noted(tensors, step):
        value = loss(tensors, step)
        notes["sum"] += step.index
        return value

    training = loop.Training(model, start, noted, 9, 0.1, cache, Stage("s"), notes=notes)
    return dict(training.stops([2])) | notes


def noisy_loss(tensors, step):
    return (tensors["x"] - torch.randn(3, generator=step.generator)).square().sum()


def test_an_interrupted_loop_resumes_to_identical_tensors(model, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "SAVE_SHARE", torch.inf)
    seen = []

    def flaky(tensors, step):
        seen.append(step.index)
        if len(seen) == 6:
            raise KeyboardInterrupt
        return noisy_loss(tensors, step)

    with pytest.raises(KeyboardInterrupt):
        run(model, tmp_path / "stopped", flaky)
    resumed, whole = run(model, tmp_path / "stopped", flaky), run(model, tmp_path / "whole", noisy_loss)
    assert seen == [0, 1, 2, 3, 4, 5, 5, 6, 7, 8]
    assert all(torch.equal(resumed[step]["x"], whole[step]["x"]) for step in (2, 9))
    assert resumed["sum"] == run(model, tmp_path / "whole", None)["sum"] == 36


def test_a_loss_that_is_not_finite_stops_the_loop(model, tmp_path):
    with pytest.raises(RunError, match="not finite at step 1"):
        run(model, tmp_path, lambda tensors, _: tensors["x"].sum() * torch.nan)


def test_half_precision_trains_float32_tokens_as_full_precision_does(demo, penguin, model, tmp_path):
    half = load_model(demo, Hardware(precision="float16"))
    dataset, settings, moves = penguin.dataset("audit", 32), Inversion(steps=3, batch=2, focus=3), []
    for network in (model, half):
        start = model.word_vector("toy")
        moves.append(find_soft_prompt(penguin.studio.on(network), dataset, start, settings, Stage("s")) - start)
    assert (half.dtype, moves[1].dtype) == (torch.float16, torch.float32)
    assert torch.cosine_similarity(*moves, dim=0) > 0.9


def test_each_restart_learns_as_if_it_were_alone(penguin, model):
    def gradient(other):
        keys = [model.word_vectors("toy", 2).requires_grad_(), model.word_vector(other)]
        terms = inversion_terms(model, penguin.dataset("audit", 32), keys, 2, loop.Step.seeded(0, "s"), 1)
        return torch.autograd.grad(sum(terms), keys[0])[0]

    assert gradient("fox").norm() > 0
    torch.testing.assert_close(gradient("fox"), gradient("bus"))


def test_eraser_and_audit_learn_from_different_images(penguin, model):
    drawn = model.decode(penguin.dataset("audit", 32).latents[:5])
    for case in (penguin, replace(penguin, user_images=drawn)):
        ours, theirs = (case.dataset(purpose, 32).latents.flatten(1) for purpose in ("eraser", "audit"))
        assert torch.cdist(ours, theirs).min() > 1
