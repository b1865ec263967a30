import hashlib
import json
import re
import shutil
import socket

import pytest
import torch
from diffusers import StableDiffusionPipeline
from families import write_single
from PIL import Image
from safetensors.torch import load_file, save_file

import expunge
from expunge.attacks import inversion
from expunge.checkpoints.edit import differences
from expunge.checkpoints.opening import open_checkpoint
from expunge.report import story
from expunge.report.page import render_audit
from expunge.runs.reports import read_report
from expunge.settings.layers import Choices, change

WEIGHTS = "unet/diffusion_pytorch_model.safetensors"


def verdicts(result):
    return {finding.name: finding.verdict for finding in result.findings}


def test_erase_saves_a_stock_model_and_audits_those_bytes(small, quick, tmp_path):
    original, out = open_checkpoint(small).sha256, tmp_path / "out"
    result = expunge.erase(small, concept="penguin", out=out, settings=quick)
    report = json.loads(result.audit.report_json.read_text())

    records = {"run.json", "erasure.json", "sources.json", "takedowns.json", "report.json"}
    assert {path.name for path in out.iterdir()} == {"model", "report.html", "report-no-pictures.html", *records}
    assert "data:image" not in (out / "report-no-pictures.html").read_text()
    assert (report["format"], report["verdict"], result.verdict) == (
        2,
        "recovered",
        "recovered",
    )  # six steps erase nothing
    assert report["original"]["sha256"] == original == open_checkpoint(small).sha256
    assert report["erased"]["sha256"] == open_checkpoint(result.model).sha256 != original
    before, after = load_file(small / WEIGHTS), load_file(result.model / WEIGHTS)
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if before[name].ndim > 1 and ".attn2." not in name}
    assert StableDiffusionPipeline.from_pretrained(result.model)("a fox", num_inference_steps=2).images[0].size == (
        32,
        32,
    )

    page = result.audit.report_html.read_text()
    assert page == render_audit(read_report(result.audit.report_json), True)
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    attacks = [probe for probe in report["concepts"][0]["evidence"]["probes"] if probe["curve"]]
    assert page.count("<svg") == len(attacks) == 12
    assert set(result.audit.figures) == {probe["name"] for probe in attacks if probe["needs"] == "weights"}
    assert [trial["steps"] for trial in report["erasure"]["trials"]] == [3, 6]  # too brief to erase, so the cap ends it
    (hostile := tmp_path / "hostile.json").write_text(json.dumps(report).replace("penguin", "<script>&"))
    assert "<script>" not in render_audit(read_report(hostile), True)
    header, advice = page.partition("</header>")[0], result.audit.advice
    assert all(
        words in header for words in ("stop generating", "The intended replacement", advice.text, "Typing a prompt")
    )
    assert "--override.max-steps 12" in advice.command
    assert "Settings: esd" not in page

    assert expunge.erase(small, concept="penguin", out=out, settings=quick) == result
    assert json.loads(result.audit.report_json.read_text()) == report
    shutil.copy(small / WEIGHTS, result.model / WEIGHTS)
    with pytest.raises(expunge.InputError, match="has changed since"):
        expunge.erase(small, concept="penguin", out=out, settings=quick)


def test_the_paper_preset_runs_with_the_users_images(small, quick, tmp_path):
    images = expunge.generate(small, prompt="a penguin", count=4, out=tmp_path / "pictures").files[0].parent
    options = {"method": "suma", "preset": "paper", "settings": quick, "audit": False, "images": images}
    saved = expunge.erase(small, concept="penguin", out=tmp_path / "out", **options).model
    before, after = load_file(small / WEIGHTS), load_file(saved / WEIGHTS)
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if re.search(r"attn2\.to_[kv]", name)}
    erasure = json.loads((tmp_path / "out/erasure.json").read_text())
    assert len(erasure["references"]) == 2


def test_a_concept_with_no_usable_name_is_known_by_its_images(small, quick, tmp_path):
    images = expunge.generate(small, prompt="a penguin", count=6, out=tmp_path / "pictures").files[0].parent
    for file in (small / "judge/config.json", small / "concepts.json"):
        file.write_text(file.read_text().replace("penguin", "qx"))
    quick["attack"] |= {"steps": 90, "batch": 4}
    options = {"concept": "qx", "settings": quick, "audit": False}
    with pytest.raises(expunge.InputError, match="does not generate it"):
        expunge.erase(small, out=tmp_path / "out", **options)
    assert expunge.erase(small, images=images, out=tmp_path / "out", **options).model.is_dir()


@pytest.mark.parametrize("method", ["override", "ca"])
@pytest.mark.usefixtures("no_attacks")
def test_several_concepts_get_a_verdict_each_and_never_protect_one_another(method, small, quick, tmp_path):
    options = {"method": method, "settings": quick}
    result = expunge.erase(small, concept=["penguin", "duck"], out=tmp_path / "out", **options)
    assert differences(load_file(small / WEIGHTS), load_file(result.model / WEIGHTS))
    concepts = [entry["concept"] for entry in json.loads(result.audit.report_json.read_text())["concepts"]]
    assert [(each["name"], each["replacement"]) for each in concepts] == [("penguin", "swan"), ("duck", "swan")]
    assert not {"penguin", "duck"} & {name for each in concepts for name in each["neighbours"]}
    assert {"penguin: The name", "duck: The name"} <= verdicts(result.audit).keys()


@pytest.mark.usefixtures("inversion_only")
def test_an_unedited_model_is_recovered(small, quick, model, tmp_path):
    files = [tmp_path / "penguin.safetensors", tmp_path / "<b>duck.safetensors"]
    for file, word in zip(files, ("penguin", "duck"), strict=True):
        save_file({"<word>": model.word_vector(word)}, file)
    result = expunge.audit(
        small, original=small, concept="penguin", embeddings=files, out=tmp_path / "out", settings=quick
    )
    assert [verdicts(result)[f"The embedding {file.name}"] for file in files] == ["recovered", "inconclusive"]
    assert "<b>duck" not in result.report_html.read_text()
    assert (result.verdict, result.exit_code, verdicts(result)["Neighbours"]) == ("recovered", 1, "held")
    assert "identical to the original" in result.findings[0].reason


def test_a_broken_model_never_counts_as_erased(small, quick, tmp_path):
    broken = shutil.copytree(small, tmp_path / "broken")
    save_file(load_file(small / WEIGHTS) | {"conv_out.bias": torch.full((8,), torch.nan)}, broken / WEIGHTS)
    result = expunge.audit(broken, original=small, concept="penguin", out=tmp_path / "out", settings=quick)
    assert result.verdict == verdicts(result)["Broken pictures"] == "damaged"
    assert verdicts(result)["Inversion"] == "inconclusive"


@pytest.mark.usefixtures("inversion_only")
def test_an_attack_that_fails_on_the_original_proves_nothing(small, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(
        inversion, "invert", lambda studio, _, starts, *rest: [(1, [studio.model.word_vector("duck")] * len(starts))]
    )
    quick["audit"]["pictures"] = 24  # enough for no hits to clear the line
    result = expunge.audit(small, original=small, concept="penguin", out=tmp_path / "out", settings=quick)
    assert verdicts(result)["Inversion"] == "inconclusive"


def test_generate_writes_a_image_a_prompt(penguin, tmp_path):
    result = expunge.generate("demo", prompt=["a fox", "../é/<b> a bus"], out=tmp_path / "out")
    assert [path.name for path in result.files] == ["00000-a-fox.png", "00001-é-b-a-bus.png"]
    pixels = torch.frombuffer(bytearray(Image.open(result.files[0]).tobytes()), dtype=torch.uint8)
    assert penguin.judge.scores(pixels.view(1, 32, 32, 3).permute(0, 3, 1, 2), ["fox"]) > 0


@pytest.mark.usefixtures("no_attacks")
def test_an_edit_outlasts_half_precision_and_the_report_says_how_it_was_measured(small, quick, tmp_path, monkeypatch):
    """The demo as a single file. The network is out of reach."""
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the network was used"))
    file = write_single(small, tmp_path / "é 'model'.safetensors", dtype=torch.float16)
    settings = quick | {"ca": {"steps": 40}, "sampling": {"steps": 4, "sampler": "ddim"}}
    options = {"concept": "penguin", "keep": "fox", "method": "ca", "config": small, "settings": settings}
    result = expunge.erase(file, out=tmp_path / "out", **options)
    assert {tensor.dtype for name, tensor in load_file(result.model).items() if "model." in name} == {torch.float16}
    report = json.loads(result.audit.report_json.read_text())
    assert report["erased"]["sha256"] == hashlib.sha256(result.model.read_bytes()).hexdigest()
    evidence = report["concepts"][0]["evidence"]
    name = evidence["probes"][0]
    assert name["erased"]["hits"] <= 2 < 6 <= name["original"]["hits"] <= name["original"]["total"] == 8
    assert {"fox", "duck"} <= {member["name"] for member in evidence["damage"][0]["members"]}
    page = result.audit.report_html.read_text()
    assert all(fact in page for fact in ("sampler = ddim, steps = 4", "own classifier", "precision float32"))


def test_the_demo_tells_its_story_with_images_in_every_row(quick, tmp_path, monkeypatch):
    resolved = Choices.over
    quick["override"]["max_steps"] = 3
    monkeypatch.setattr(Choices, "over", lambda choices, base: change(resolved(choices, base), quick))
    monkeypatch.setattr("expunge.evaluation.scoring.MIN_EACH", 1)
    monkeypatch.setattr("expunge.evaluation.result.standard_attacks", lambda _: ["inversion", "styled-inversion"])
    picture = Image.open(expunge.demo(out=tmp_path / "out").picture).convert("L")
    column = [picture.getpixel((story.MARGIN + story.CELL // 2, y)) for y in range(picture.height)]
    assert sum(value < 250 for value in column) > 6 * story.CELL
