import pytest
import torch

from expunge.erasers import distil
from expunge.erasers.retaining import Retaining
from expunge.training.cache import Stage
from expunge.training.loop import Step


def correlation(first, second):
    return torch.corrcoef(torch.stack([first.flatten(), second.flatten()]))[0, 1].item()


def test_the_dial_runs_from_the_original_weights_to_none_of_them(model):
    name = "mid_block.resnets.0.conv1.weight"
    left = [correlation(distil.noised(model, share, 0)[name], model.weights()[name]) for share in (0, 0.5, 0.8, 1)]
    assert left == sorted(left, reverse=True)
    assert (left[0], left[-1]) == pytest.approx((1, 0), abs=0.02)


def test_no_image_that_shows_the_concept_is_taught(vary):
    case = vary()
    kept = Retaining([case]).named(["a photo of a {}"] * 8, ["penguin", "fox"] * 4, Stage("mixed"))
    assert len(kept) == 4
    assert not any(case.shows(kept.latents))
    torch.testing.assert_close(kept.conditions.tokens[:1], case.studio.model.condition(["a photo of a fox"]).tokens)


def test_teaching_repairs_the_noised_weights(vary, quick, model):
    case = vary(distil={"noise": 0.5, "steps": 40, "batch": 6, "pictures": 24}, hardware={"update": "low-rank"})
    erasure = distil.METHOD.erase([case])
    assert erasure.rank is None

    fresh = Retaining([case]).named(["a {}"] * 8, case.concept.everyday[:8], Stage("fresh")).batch()
    batch = fresh.noised(*Step.seeded(0, "test").noise(model, len(fresh)))
    wanted, edits = (
        batch.targets(model, "predictions"),
        (distil.noised(model, 0.5, case.studio.cache.seed), erasure.edit),
    )
    before, after = ((batch.outputs(model.with_edit(edit), "predictions") - wanted).square().mean() for edit in edits)
    assert after < 0.8 * before
