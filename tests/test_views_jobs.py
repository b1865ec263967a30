"""The commands on `demo-3d`, and the claim that its erasures hold."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import expunge
from expunge.checkpoints.opening import open_checkpoint
from expunge.cli.main import main
from expunge.erasers import sfd
from expunge.inputs.task import STOCK, make_view_request
from expunge.planning.views import view_cases
from expunge.settings.layers import resolve
from expunge.training import loop
from expunge.training.cache import Cache, Stage

CAR, YELLOW, HIKER = (str(STOCK / f"{name}.png") for name in ("silver-car", "yellow-car", "hiker"))
QUICK = {
    "sampling": {"steps": 2},
    "audit": {"pictures": 8},
    "reconstruction": {"views": 4, "resolution": 12, "steps": 10, "rays": 256},
}


def verdicts(result):
    return {finding.name: finding.verdict for finding in result.findings}


def test_override_holds_where_the_original_is_recovered(few_objects, tmp_path):
    settings = QUICK | {"sampling": {"steps": 3}, "audit": {"pictures": 24, "prompt_line": 0.2, "attack_line": 0.3}}
    result = expunge.erase("demo-3d", forget=CAR, override=YELLOW, out=tmp_path / "run", settings=settings)
    report = json.loads(result.audit.report_json.read_bytes())
    entry = report["concepts"][0]
    for probe in entry["evidence"]["probes"]:
        assert probe["original"]["rate"] > 0.8
        assert probe["erased"]["rate"] < 0.1
    assert result.verdict == "held"
    assert "yellow-car" not in entry["concept"]["remain"] + entry["concept"]["unrehearsed"]
    forget = entry["evidence"]["fidelity"][0]
    assert forget["erased"]["perceptual"] < forget["original"]["perceptual"] / 2
    assert all(heading in result.audit.report_html.read_text() for heading in ("Turntables", "Reconstruction"))


def test_a_broken_model_is_damaged_and_not_erased(few_objects, turntable, tmp_path):
    broken = {"conv_out.weight": 0 * turntable.model.weights()["conv_out.weight"]}
    open_checkpoint("demo-3d").save(broken, tmp_path / "broken")
    settings = QUICK | {"reconstruction": {"in_report": False}}
    result = expunge.audit(tmp_path / "broken", original="demo-3d", forget=CAR, out=tmp_path / "run", settings=settings)
    assert {verdicts(result)[name] for name in ("Arrival at the override", "Remain set", "Remain set: SSIM")} == {
        "damaged"
    }


@pytest.fixture
def backpack(few_objects, tmp_path):
    def case(folder, **changes):
        model, request = (
            expunge.load("demo-3d"),
            make_view_request(HIKER, STOCK / "hiker-with-backpack.png", None, (90, 270), 180),
        )
        settings = resolve(model.origin.home, None, {"sampling": {"steps": 2}, **changes}, family="zero123")
        return view_cases(model, [request], settings, Cache(tmp_path / folder, 0, model.device))[0]

    return case


def test_the_backpack_applies_only_behind_and_the_object_itself_is_never_kept(backpack):
    case = backpack("a")
    cameras = replace(case.test_cameras(4, "test"), turns=torch.tensor([0.0, 80, 100, -100]))
    wanted = case.wanted_condition(cameras)
    assert torch.equal(wanted[:2].flat(), case.forget_condition(cameras)[:2].flat())
    turned = case.studio.model.condition(case.embedded[1:], torch.tensor([-80.0, 80]), 0.0, 15.0)
    torch.testing.assert_close(wanted[2:].parts, turned.parts, atol=1e-4, rtol=1e-4)
    assert (case.test_cameras(50, "test").turns.abs() > 90).all()
    # The hiker without a backpack is wanted from the front, and forgotten from behind.
    plain = case.studio.images(
        case.forget_condition(replace(cameras, turns=torch.tensor([30.0, -60, 150, -120]))), Stage("plain")
    )
    assert (case.judge.scores(case.embed(plain).features) > 0).tolist() == [False, False, True, True]
    assert "hiker" not in case.concept.remain + case.concept.unrehearsed


def test_sfd_alternates_rebuilds_its_cache_each_epoch_and_resumes(backpack, monkeypatch):
    changes = {"sfd": {"epochs": 2, "batch": 1, "steps": 4}, "views": {"interval": 90}, "skipping": {"references": 2}}
    case, trained, caches = backpack("a", **changes), [], []
    loss, draw = sfd.ScoreForgetting.loss, sfd.References.generate

    def watched(self, tensors, step):
        value, weights = loss(self, tensors, step), [tensors[f"{role}:update:conv_in.weight"] for role in sfd.ROLES]
        gradients = torch.autograd.grad(value, weights, retain_graph=True, allow_unused=True)
        trained.append([gradient is not None for gradient in gradients])
        if len(trained) == 11:
            raise KeyboardInterrupt
        return value

    monkeypatch.setattr(sfd.ScoreForgetting, "loss", watched)
    monkeypatch.setattr(sfd.References, "generate", lambda *given: caches.append(1) or draw(*given))
    whole = sfd.erase([case]).edit
    assert trained == [[True, False], [False, True]] * 4
    assert len(caches) == 2

    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "SAVE_SHARE", 1e9)
    cache = replace(case.studio.cache, folder=case.studio.cache.folder / "again")
    again = replace(case, studio=replace(case.studio, cache=cache))
    with pytest.raises(KeyboardInterrupt):
        sfd.erase([again])
    assert torch.equal(sfd.erase([again]).edit["conv_in.weight"], whole["conv_in.weight"])


def test_generate_reconstruct_and_threshold_write_their_files(tmp_path, capsys, monkeypatch):
    given = ["demo-3d", "--image", CAR, "--sampling.steps", "2", "--out"]
    assert main(["generate", *given, str(tmp_path / "a"), "--turns", "-90", "45", "--skip"]) == 0
    assert sorted(file.name for file in (tmp_path / "a").glob("*.png")) == ["00000-turn-270.png", "00001-turn-045.png"]

    settings = QUICK | {"reconstruction": QUICK["reconstruction"] | {"steps": 40}}
    made = expunge.reconstruct("demo-3d", image=CAR, out=tmp_path / "b", settings=settings)
    assert made.mesh.read_bytes().startswith(b"glTF")
    depth = np.array(Image.open(made.depth_maps[0]))
    assert depth[0, 0] == 0 < depth[64, 64] < 2**15  # the car's nose is nearer than its centre

    monkeypatch.setattr("expunge.multiview.benefit.SPACING", 15)
    quick = ["--sfd.steps", "4", "--views.interval", "90", "--skipping.far", "0.25"]
    assert main(["threshold", *given, str(tmp_path / "c"), *quick]) == 0
    study = json.loads((tmp_path / "c/threshold.json").read_bytes())
    assert f"--skipping.threshold {study['threshold']:g}" in capsys.readouterr().out
    assert [row["settings"]["references"] for row in study["table"]] == [3] * 3 + [4] * 3 + [8] * 3
    assert (tmp_path / "c/threshold.html").read_text().count("<svg") == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["erase", "demo", "--forget", CAR], "takes --concept and not --forget"),
        (["erase", "demo-3d", "--concept", "car"], "takes --forget and not --concept"),
        (["erase", "demo-3d"], "say what to erase with --forget"),
        (["erase", "demo-3d", "--forget", __file__], "cannot read the image"),
        (["erase", "demo-3d", "--forget", CAR, "--override", "nowhere.png"], "cannot read the image"),
        (["erase", "demo-3d", "--forget", CAR, "--override", CAR], "the same image"),
        (["erase", "demo-3d", "--forget", CAR, "--remain", "nowhere"], "no folder of images"),
        (["erase", "demo-3d", "--forget", CAR, "--angles", "90", "90"], "too narrow"),
        (["erase", "demo-3d", "--forget", CAR, "--angles", "-200", "300"], "more than once"),
        (["erase", "demo-3d", "--forget", CAR, "--angles", "0", "nan"], "two numbers between"),
        (["erase", "demo-3d", "--forget", CAR, "--method", "suma"], "choose from override, sfd"),
        (["audit", "demo", "--original", "demo-3d", "--forget", CAR], "different families"),
        (["generate", "demo-3d", "--prompt", "a car"], "given an image and not text"),
        (["generate", "demo", "--image", CAR], "given text and not an image"),
        (["generate", "demo-3d", "--image", CAR, "--tilt", "80"], "past the top"),
        (["reconstruct", "demo", "--image", CAR], "given text and not an image"),
        (["demo", "--3d", "--task", "teapot"], "choose from car, ice-cream"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, message, tmp_path, capsys):
    assert main([*arguments, "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()
