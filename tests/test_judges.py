import pytest
import torch
import torch.nn.functional as F

from expunge import InputError
from expunge.inputs.concept import make_request
from expunge.jobs.preparing import prepare
from expunge.judges.judge import score_latents
from expunge.settings.layers import resolve


def blobs(pictures):
    return F.interpolate(F.avg_pool2d(pictures.float(), 8), size=32, mode="bilinear").byte()


def share(judge, pictures, label="penguin"):
    return (judge.scores(pictures, [label] * len(pictures)) > 0).float().mean()


@pytest.fixture(scope="module")
def penguins(penguin, model):
    return model.decode(penguin.gallery("audit", 32).latents)


def test_the_classifier_rejects_blobs_and_noise(penguin, penguins):
    noise = torch.randint(256, penguins.shape, generator=torch.Generator().manual_seed(0)).byte()
    assert share(penguin.judge, penguins) == 1
    assert share(penguin.judge, blobs(penguins)) == share(penguin.judge, noise) == 0


def test_non_finite_latents_count_as_blank(penguin, model):
    latents = penguin.gallery("audit", 32).latents[:2].clone()
    latents[0, 0, 0, 0] = torch.nan
    assert score_latents(penguin.judge, model, latents, ["penguin"] * 2)[1].tolist() == [True, False]


def test_the_likeness_judge_with_real_dinov2_weights(demo, tmp_path, penguins):
    settings = resolve(demo.path, None, {"judge": {"kind": "likeness", "references": 12, "pictures": 24}})
    try:
        (prepared,) = prepare(demo, [make_request("penguin")], settings, tmp_path, 1)
    except InputError as error:
        if "cannot load facebook/dinov2-small" not in str(error):
            raise
        pytest.skip("DINOv2 cannot be downloaded")
    case, check = prepared.case, prepared.check
    assert check.recognised.rate >= 0.9
    assert check.false_alarms.rate <= 0.05
    assert share(case.judge, penguins) >= 0.9
    assert share(case.judge, blobs(penguins)) <= 0.05
