import json
import shutil
from dataclasses import replace

import numpy
import pytest
import torch
import torch.nn.functional as F
from conftest import case_for

import expunge
from expunge.erasers import uce
from expunge.evaluation.result import evaluate_cases
from expunge.evaluation.scoring import only_clean
from expunge.files import BUNDLED
from expunge.inputs.images import to_tensor
from expunge.inputs.variations import ONE_STEP
from expunge.inputs.vocabulary import common_terms
from expunge.judges import faces
from expunge.judges.classifier import ClassifierJudge
from expunge.judges.images import Generated, Undecoded
from expunge.judges.judge import score_latents
from expunge.judges.likeness import NOTHING, RIDGE, LikenessJudge, Regression, closeness
from expunge.models.sampling import SampleBatch, generate
from expunge.planning.calibration import is_calibrated
from expunge.planning.judges import JudgeMaker
from expunge.settings.layers import resolve
from expunge.settings.schema import JudgeSettings

CPU = torch.device("cpu")
CLIP = {"model": "demo-clip"}  # a hundred times as quick as the default encoders


@pytest.fixture(scope="module")
def bare(demo, tmp_path_factory):
    leave_out = shutil.ignore_patterns("judge", "concepts.json")
    return shutil.copytree(demo.path, tmp_path_factory.mktemp("bare") / "model", ignore=leave_out)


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
def likeness(bare):
    return case_for("penguin", resolve(bare, None, {"judge": CLIP | {"references": 12, "pictures": 12}}), 1, bare)


def in_style(case, name, style):
    batch = SampleBatch.seeded([f"a {name} in the style of {style}"] * 12, "test")
    return case.studio.model.decode(generate(case.studio.model, batch, case.settings.sampling))


def test_the_likeness_judge_rejects_blobs(likeness, penguins):
    assert share(likeness.judge, penguins) >= 0.9
    assert share(likeness.judge, blobs(penguins)) <= 0.05


def test_references_in_every_style_let_the_judge_find_the_concept_there_and_plain_ones_do_not(likeness):
    own, other = (
        torch.cat([in_style(likeness, name, style) for style in ("neon", "blueprint", "sketch")])
        for name in ("penguin", "swan")
    )
    assert share(likeness.judge, own) >= 0.9
    assert share(likeness.judge, other) <= 0.03
    plain = [each for each in likeness.panel().calibration.references() if not each.groups]
    assert share(JudgeMaker(likeness.settings.judge, torch.device("cpu")).likeness("demo-clip", plain), own) <= 0.5
    assert len(likeness.check.variations) > 30


def test_closeness_tells_the_concept_from_a_rough_copy_and_from_a_neighbour(likeness, penguins):
    rough = torch.lerp(penguins.float(), blobs(penguins).float(), 0.6).byte()
    real, copy, other = (
        closeness(*(likeness.judge.scores(images, ["penguin"] * len(images)) for images in (each, penguins[:16])))
        for each in (penguins[16:], rough, in_style(likeness, "swan", "sepia"))
    )
    assert other < 0.3 < 0.8 < real
    assert copy < real - 0.1


def test_a_smear_that_is_a_likeness_is_still_no_clean_replacement(likeness, penguins):
    def scored(images):
        names = ["penguin"] * len(images)
        return Generated(Undecoded(), images, names, names).scored([likeness.judge])

    smears = (torch.lerp(penguins.float(), blobs(penguins).float(), each).byte() for each in (0.3, 0.5, 0.7))
    sides = {"original": scored(penguins), "erased": scored(torch.cat(list(smears)))}
    clean = only_clean(sides)
    assert clean["original"].rate.rate >= 0.85
    assert clean["erased"].rate.rate < sides["erased"].rate.rate - 0.1


def test_a_faint_likeness_counts_if_it_was_made_in_one_step_and_nothing_else_is_likelier():
    judge = LikenessJudge("test", lambda images: images, torch.eye(6), ["a", "a", "b", "b", NOTHING, NOTHING])
    judge.regression = lambda _: torch.tensor([[0.35, 0.1, 0.5], [0.35, 0.1, 0.5], [0.35, 0.6, 0], [0.1, 0, 0.5]])
    groups, names = ["", ONE_STEP, ONE_STEP, ONE_STEP], ["a"] * 4
    images = Generated(Undecoded(), torch.zeros(4, 3, 4, 4).byte(), names, names, groups=groups)
    assert images.scored([judge]).hits == [False, True, False, False]


def test_planning_on_the_bare_model_chooses_what_it_generates(likeness, penguin):
    concept = likeness.concept
    assert (concept.kind, concept.general_term) == ("object", "bird")
    assert "antarctic bird" in concept.descriptions
    assert concept.replacement in penguin.concept.neighbours
    assert len(set(concept.neighbours) & set(penguin.judge.labels)) >= 6
    # A few terms give a steady hybrid of other things, and so pass.
    assert len(set(concept.neighbours) - set(penguin.judge.labels)) <= 3
    unknown = {"glacier", "airliner"}
    assert unknown <= {term.name for term in common_terms()}
    assert not unknown & {*concept.neighbours, *concept.everyday}


def test_leaving_references_out_in_closed_form_equals_fitting_without_them():
    features, labels = torch.randn(12, 5, generator=torch.Generator().manual_seed(0)), list("abc" * 4)
    whole, rows = Regression(features, labels), torch.arange(12) % 5 == 4
    kernel = (whole.references @ whole.references.T - 1).exp()
    for mask, found in ((rows, whole.left_out(rows)), (torch.arange(12) == 7, whole.each_left_out()[7:8])):
        weights = torch.linalg.solve(
            kernel[~mask][:, ~mask] + RIDGE * torch.eye(int((~mask).sum())), whole.targets[~mask]
        )
        torch.testing.assert_close(found, (kernel[mask][:, ~mask] @ weights).float(), atol=1e-4, rtol=0)


@pytest.mark.usefixtures("panel")
def test_a_guide_that_is_blind_to_the_erased_model_is_overruled_by_the_second_judge(small):
    def guide(images, label):
        seen = ClassifierJudge(small / "judge", "cpu").scores(to_tensor(images), [label] * len(images)) > 0
        return (seen & (len(images) != 17)).tolist()  # only the audit has sets of 17

    settings = {"judge": {"pictures": 8, "references": 4}, "audit": {"pictures": 17, "prompt_line": 0.3}}
    model = expunge.load(small, settings=settings)
    erased = model.with_edit({name: each * 1.001 for name, each in model.key_values().items()})
    result = expunge.evaluate(erased, original=model, concepts="penguin", attacks=[], judge=guide)
    readings = result.concepts[0].evidence.probes[0].readings
    assert [(each.judge, each.seen.hits) for each in readings] == [(ClassifierJudge.name, 17), ("guide", 0)]
    assert result.verdict == "recovered"


def test_the_default_judge_gives_a_verdict_on_a_model_that_brings_no_judge(small):
    shutil.rmtree(small / "judge")
    settings = {"judge": {"references": 4, "pictures": 8}, "audit": {"pictures": 16, "prompt_line": 0.3}}
    model = expunge.load(small, settings=settings)
    case = case_for("penguin", resolve(small, None, settings), model=model)
    erased = model.with_edit(uce.erase([case]).edit)
    results = [evaluate_cases([case], each, "standard", []) for each in (model, erased)]
    assert "dinov2" in results[0].concepts[0].evidence.judge.name
    assert [next(f.verdict for f in each.findings if f.name == "The name") for each in results] == ["recovered", "held"]


def test_a_style_is_judged_by_the_style_descriptor(small):
    rows = json.loads((BUNDLED / "demo/concepts.json").read_bytes())
    listed = json.loads((small / "concepts.json").read_bytes()) + [row for row in rows if row["kind"] == "style"]
    (small / "concepts.json").write_text(json.dumps(listed))
    shutil.rmtree(small / "judge")
    check = case_for("neon", resolve(small, None, {"judge": {"references": 4, "pictures": 8}}), model=small).check
    assert "resnet-50's style" in check.name
    assert (check.recognised.rate, check.false_alarms.hits) == (1, 0)


class StandIns:
    """For YuNet and SFace, whose weights the tests do without: each half of an image is a face, known by its colour."""

    def detect(self, pixels):
        halves = [numpy.array([left, 0, 160 - left // 16, 320]) for left in (160, 0) if pixels[0, left + 80].any()]
        return 1, halves or None

    def alignCrop(self, pixels, box):
        return pixels[:, box[0] + 20 : box[0] + 140]

    def feature(self, crop):
        return crop.mean(axis=(0, 1), dtype="float32")[None]


def test_the_face_recogniser_finds_the_person_beside_others_and_outvotes_a_stray_reference(monkeypatch):
    monkeypatch.setattr(faces, "load_networks", lambda: (StandIns(), StandIns()))

    def image(left, right):
        halves = [torch.tensor(each).view(3, 1, 1).expand(3, 64, 32) for each in (left, right)]
        return torch.cat(halves, dim=2).byte()

    red, green, none = (200, 0, 0), (0, 200, 0), (0, 0, 0)
    recogniser = faces.FaceRecogniser([image(green, none), image(red, green), image(red, none), image(none, none)])
    shown = [image(red, none), image(green, red), image(green, green), image(none, none)]
    assert (recogniser(torch.stack(shown)) > 0).tolist() == [True, True, False, False]


def test_a_person_gets_the_face_recogniser_and_a_caveat_where_it_cannot_be_had(likeness, penguin, monkeypatch):
    concept, calibration = replace(likeness.concept, person=True), likeness.panel().calibration
    maker = JudgeMaker(JudgeSettings(), CPU)
    monkeypatch.setattr(JudgeMaker, "likeness", lambda *_: penguin.judge)
    with monkeypatch.context() as patched:
        patched.setattr(
            faces, "FaceRecogniser", lambda _: lambda each: penguin.judge.scores(each, ["penguin"] * len(each))
        )
        judge, check, _ = maker.panel(concept, calibration)
        assert (judge.name, is_calibrated(check)) == (faces.NAME, True)

    def refused(*_):
        raise OSError("no network")

    monkeypatch.setattr(faces, "hf_hub_download", refused)
    judge, _, panel = maker.panel(concept, calibration)
    assert judge is penguin.judge
    assert "cannot download the face recogniser: no network" in panel().passed_over[0]
