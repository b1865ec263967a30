from dataclasses import replace

import pytest
import torch

from expunge import RunError
from expunge.models.loading import load_model
from expunge.settings.schema import Hardware, Inversion
from expunge.training import loop
from expunge.training.inversion import invert
from expunge.training.workspace import Workspace


def run(model, folder, loss):
    workspace = Workspace(folder, 0, model.device)
    start = {"x": torch.zeros(3)}
    return loop.optimise(model, start, loss, steps=9, rate=0.1, workspace=workspace, stage="s", snapshots=(2,))


def noisy_loss(tensors, step):
    return (tensors["x"] - torch.randn(3, generator=step.generator)).square().sum()


def test_an_interrupted_loop_resumes_to_identical_tensors(model, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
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


def test_a_loss_that_is_not_finite_stops_the_loop(model, tmp_path):
    with pytest.raises(RunError, match="not finite at step 1"):
        run(model, tmp_path, lambda tensors, _: tensors["x"].sum() * torch.nan)


def test_half_precision_trains_float32_tokens_as_full_precision_does(demo, penguin, model, tmp_path):
    half = load_model(demo, Hardware(precision="float16"))
    gallery, settings, moves = penguin.gallery("audit", 32), Inversion(steps=3, batch=2, focus=3), []
    for index, network in enumerate((model, half)):
        workspace = replace(penguin.studio.workspace, folder=tmp_path / str(index))
        moves.append(invert(network, gallery, "toy", settings, workspace, "s")[3] - model.word_vector("toy"))
    assert (half.dtype, moves[1].dtype) == (torch.float16, torch.float32)
    assert torch.cosine_similarity(*moves, dim=0) > 0.9


def test_eraser_and_audit_learn_from_different_pictures(penguin, model):
    drawn = model.decode(penguin.gallery("audit", 32).latents[:5])
    for case in (penguin, replace(penguin, user_pictures=drawn)):
        ours, theirs = (case.gallery(purpose, 32).latents.flatten(1) for purpose in ("eraser", "audit"))
        assert torch.cdist(ours, theirs).min() > 1
