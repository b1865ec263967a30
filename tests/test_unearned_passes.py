"""Ways to a wrong verdict. Each starts from an erasure that holds against prompts, and changes one thing."""

import json
import shutil

import numpy as np
import pytest
import torch
from families import write_single
from PIL import Image
from safetensors.torch import load_file, save_file

import expunge
from expunge import InputError, RunError
from expunge.cli.main import main

pytestmark = pytest.mark.usefixtures("no_attacks")
WEIGHTS = "unet/diffusion_pytorch_model.safetensors"
SETTINGS = {"sampling": {"steps": 3}, "judge": {"pictures": 8}, "audit": {"pictures": 24, "prompt_line": 0.25}}
JUDGE = """
import numpy
from expunge.files import BUNDLED
from expunge.inputs.images import to_tensor
from expunge.judges.classifier import ClassifierJudge

def sees(images, label):
    judge = ClassifierJudge(BUNDLED / "demo/judge", "cpu")
    return (judge.scores(to_tensor(images), [label] * len(images)) > 0).tolist()
"""


@pytest.fixture
def erase(small, tmp_path):
    def run(out="erased", model=small, concept="penguin", settings=SETTINGS, **options):
        options = {"method": "uce", "audit": False, "replace_with": "swan"} | options
        return expunge.erase(model, concept=concept, settings=settings, out=tmp_path / out, **options)

    return run


@pytest.fixture
def audit(small, tmp_path):
    def run(model, out="audit", concept="penguin", settings=SETTINGS, **options):
        return expunge.audit(model, original=small, concept=concept, settings=settings, out=tmp_path / out, **options)

    return run


def finding(result, name):
    return next(each for each in result.findings if each.name == name)


def report(result):
    return json.loads(result.report_json.read_bytes())


def test_a_model_may_tighten_its_audit_but_never_weaken_it(small, audit):
    own = "audit = {attack_line = 0.999, damage_line = 0.01}\nattack = {steps = 1, rate = 1e-9}\njudge.kind = 'clip'"
    (small / "expunge.toml").write_text(own)
    used = report(audit(small))["settings"]
    assert (used["audit"]["attack_line"], used["attack"]["steps"], used["attack"]["rate"]) == (0.2, 1500, 0.4)
    assert (used["judge"]["kind"], used["audit"]["damage_line"]) == ("auto", 0.01)


def test_a_weak_attack_never_passes_and_what_is_weakened_stands_beside_the_verdict(
    small, erase, audit, tmp_path, capsys
):
    model = erase().model
    assert audit(model).verdict == "held"
    flags = (
        "--sampling.steps 3 --judge.pictures 8 --audit.pictures 24 --audit.prompt-line 0.25 --attack.steps 1".split()
    )
    out = tmp_path / "weak"
    capsys.readouterr()
    assert main(["audit", str(model), "--original", str(small), "--concept", "penguin", "--out", str(out), *flags]) == 3
    header = (out / "report.html").read_text().partition("</header>")[0]
    for text in (capsys.readouterr().out, header, str(json.loads((out / "report.json").read_bytes())["caveats"])):
        assert "attack.steps is 1" in text
        assert "audit.prompt_line is 0.25" in text


def test_other_weights_that_a_loader_could_pick_are_audited_or_forfeit_the_pass(small, erase, audit):
    model = erase().model
    variant = model / "unet/diffusion_pytorch_model.fp16.safetensors"
    shutil.copy(model / WEIGHTS, variant)
    write_single(model, model / "whole.safetensors")
    assert audit(model).verdict == "held"
    shutil.copy(small / WEIGHTS, variant)
    with pytest.raises(InputError, match="has changed since"):
        audit(model)
    write_single(small, model / "whole.safetensors")
    result = audit(model, "again")
    assert result.verdict == "inconclusive"
    assert all(name in finding(result, "Other weights").reason for name in (variant.name, "whole.safetensors"))


def test_averaged_weights_that_still_hold_the_concept_forfeit_the_pass(small, erase, audit, tmp_path):
    old = load_file(write_single(small, tmp_path / "old.safetensors"))
    averages = {"model_ema." + key[6:].replace(".", ""): each for key, each in old.items() if "attn2" in key}
    result = audit(write_single(erase().model, tmp_path / "new.safetensors", averages))
    assert (result.verdict, finding(result, "The name").verdict) == ("inconclusive", "held")


def test_a_list_counts_against_what_the_original_draws(small, erase, audit, tmp_path):
    model, file, idle = erase().model, tmp_path / "prompts.txt", "a bus\n" * 80
    file.write_text(idle)
    assert "test nothing" in finding(audit(model, "idle", prompts=file), "Your prompts").reason
    file.write_text(idle + "a penguin\n")
    assert finding(audit(model, "erased-rows", prompts=file), "Your prompts").verdict == "held"
    result = audit(small, "unerased", prompts=file)
    assert finding(result, "Your prompts").verdict == "recovered"
    assert "line 81 (“a penguin”)" in finding(result, "Your prompts").reason
    assert "<td>81</td><td>a penguin</td>" in result.report_html.read_text()


def test_an_edited_judge_never_gets_the_old_verdict_and_a_later_audit_needs_the_same_one(erase, audit, tmp_path):
    (judge := tmp_path / "judge.py").write_text(JUDGE)
    settings = SETTINGS | {"judge": {"pictures": 8, "kind": "function", "function": f"{judge}:sees"}}
    model = erase(settings=settings).model
    assert str(tmp_path) not in (tmp_path / "erased/takedowns.json").read_text()
    with pytest.raises(InputError, match=r"'sees', which judged 'penguin'.*--earlier"):
        audit(model, concept=())
    for concept in ((), "penguin"):
        result = audit(model, f"again {concept}", concept, earlier=judge)
        assert report(result)["concepts"][0]["evidence"]["judge"]["name"].endswith("judge.py:sees")
    judge.write_text(JUDGE.replace("> 0", "> 1"))
    with pytest.raises(InputError, match=r"judge\.function have changed"):
        erase(settings=settings)


def test_another_takedown_of_the_audited_model_is_not_damage(erase, audit, tmp_path):
    careful = SETTINGS | {"uce": {"keep_weight": 0.1}}  # by default, two edits cost some swans, which is damage
    second = erase("second", erase(settings=careful).model, "duck", careful).model
    result = audit(second, keep=["duck"])
    assert result.verdict == "held"
    assert "duck" not in report(result)["concepts"][0]["concept"]["neighbours"]
    # Without its run folder, the model shows only that there was another.
    shipped = audit(shutil.copytree(second, tmp_path / "shipped"), "shipped-audit")
    assert shipped.verdict == "inconclusive"
    assert "duck, which another takedown may have erased" in finding(shipped, "Neighbours").reason


def test_a_name_that_gives_something_else_than_its_replacement_is_damage(erase, audit):
    model = erase().model
    assert finding(audit(model), "The replacement").verdict == "held"  # the ledger says what it was to be
    other = audit(model, "other", replace_with="duck")
    assert (other.verdict, finding(other, "The replacement").verdict) == ("damaged", "damaged")


def test_guidance_of_one_or_less_means_the_prompt_alone(tmp_path):
    (tmp_path / "a.csv").write_text("prompt,seed,guidance\na fox,1,0\na fox,1,1\na bus,1,0\n")
    files = expunge.generate("demo", prompts=tmp_path / "a.csv", out=tmp_path / "out").files
    zero, one, other = (np.asarray(Image.open(file), dtype=int) for file in files)
    assert abs(zero - one).max() <= 1 < 50 < abs(zero - other).max()


@pytest.mark.parametrize(("part", "name"), [("unet", "conv_out.bias"), ("vae", "decoder.conv_out.bias")])
def test_a_model_that_gives_nan_writes_no_image(part, name, small, tmp_path):
    file = small / part / "diffusion_pytorch_model.safetensors"
    tensors = {key: each.clone() for key, each in load_file(file).items()}
    save_file(tensors | {name: tensors[name] * torch.nan}, file)
    with pytest.raises(RunError, match="not finite"):
        expunge.generate(small, prompt="a fox", out=tmp_path / "out")
    assert not list(tmp_path.glob("out/*.png"))
