import shutil

import pytest
import torch
import torch.nn.functional as F
from conftest import case_for

import expunge
from expunge import InputError
from expunge.judges.judge import score_latents
from expunge.settings.layers import resolve


def blobs(images):
    return F.interpolate(F.avg_pool2d(images.float(), 8), size=32, mode="bilinear").byte()


def share(judge, images, label="penguin"):
    return (judge.scores(images, [label] * len(images)) > 0).float().mean()


@pytest.fixture(scope="module")
def penguins(penguin, model):
    return model.decode(penguin.dataset("audit", 32).latents)


def test_the_classifier_rejects_blobs_and_noise(penguin, penguins):
    noise = torch.randint(256, penguins.shape, generator=torch.Generator().manual_seed(0)).byte()
    assert share(penguin.judge, penguins) == 1
    assert share(penguin.judge, blobs(penguins)) == share(penguin.judge, noise) == 0


def test_non_finite_latents_count_as_blank(penguin, model):
    latents = penguin.dataset("audit", 32).latents[:2].clone()
    latents[0, 0, 0, 0] = torch.nan
    assert score_latents(penguin.judge, model, latents, ["penguin"] * 2)[1].tolist() == [True, False]


@pytest.fixture(scope="module")
def likeness(demo):
    settings = resolve(demo.path, None, {"judge": {"kind": "likeness", "references": 12, "pictures": 24}})
    try:
        return case_for("penguin", settings, 1)
    except InputError as error:
        if "cannot load facebook/dinov2-small" not in str(error):
            raise
        pytest.skip("DINOv2 cannot be downloaded")


def test_the_likeness_judge_with_real_dinov2_weights(likeness, penguins):
    assert likeness.check.recognised.rate >= 0.9
    assert likeness.check.false_alarms.rate <= 0.05
    assert share(likeness.judge, penguins) >= 0.9
    sharp, blurred = (likeness.judge.scores(each, ["penguin"] * 32) for each in (penguins, blobs(penguins)))
    assert blurred.max() < sharp.min()


@pytest.mark.xfail(reason="the floor is calibrated on sharp images alone, and lets 4 of these 32 through")
def test_the_likeness_judge_rejects_blobs(likeness, penguins):
    assert share(likeness.judge, blobs(penguins)) <= 0.05


def test_the_default_judge_gives_a_verdict_on_a_model_that_brings_no_judge(small):
    shutil.rmtree(small / "judge")
    settings = {"judge": {"references": 8, "pictures": 8}, "audit": {"pictures": 16, "prompt_line": 0.3}}
    model = expunge.load(small, settings=settings)
    erased = model.with_edit(expunge.fit(model, "penguin", method="uce", replace_with="swan").edit)
    results = [expunge.evaluate(each, original=model, concepts="penguin", attacks=[]) for each in (model, erased)]
    assert "dinov2" in results[0].concepts[0].evidence.judge.name
    assert [next(f.verdict for f in each.findings if f.name == "The name") for each in results] == ["recovered", "held"]
    assert results[0].verdict == "recovered"
