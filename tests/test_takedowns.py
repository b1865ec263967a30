"""The ledger, later takedowns, and the how-to."""

import json
import re
import shlex
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from families import write_single
from safetensors.torch import load_file, save_file

import expunge
from expunge import InputError
from expunge.checkpoints.opening import open_checkpoint
from expunge.cli.main import main
from expunge.erasers.override.target import TextTarget
from expunge.inputs.task import STOCK

pytestmark = pytest.mark.usefixtures("no_attacks")


def rates(entry):
    return {
        probe["name"]: (probe["original"]["rate"], probe["erased"]["rate"]) for probe in entry["evidence"]["probes"]
    }


def test_a_later_takedown_audits_the_earlier_one_against_the_first_model(
    small, quick, model, tmp_path, tmp_path_factory
):
    save_file({"<word>": model.word_vector("penguin")}, token := tmp_path / "secret.safetensors")
    options = {"method": "uce", "settings": quick, "audit": False}
    first = expunge.erase(small, concept="penguin", embeddings=token, out=tmp_path / "first", **options).model
    (entry,) = expunge.inspect(first).ledger
    assert (entry.source, entry.source_sha256, entry.method) == ("a model", open_checkpoint(small).sha256, "uce")
    replacement = entry.concepts[0]["replace_with"]
    assert replacement in ("duck", "swan")
    assert not re.search(f"secret|{re.escape(str(tmp_path))}", json.dumps(asdict(entry)))

    # Away from its run folder, the model has only hashes to go by.
    shipped = shutil.copytree(first, tmp_path / "shipped")
    options |= {"concept": replacement, "out": tmp_path / "second", "audit": True}
    record = shutil.copy(tmp_path / "first/takedowns.json", tmp_path_factory.mktemp("records"))
    wanted = {"the run folder": [], "the first model": [record], "an embedding for 'penguin'": [record, small]}
    for message, given in wanted.items():
        with pytest.raises(InputError, match=f"needs {message}.*--earlier"):
            expunge.erase(shipped, earlier=given, **options)
    second = expunge.erase(shipped, earlier=[token, small, record], **options)
    report = json.loads(second.audit.report_json.read_text())
    new, old = report["concepts"]
    assert (old["concept"]["name"], old["earlier"], report["first"]["sha256"]) == ("penguin", True, entry.source_sha256)
    assert rates(old)["The name"][1] < 0.3 < 0.7 < rates(old)["The name"][0]
    assert replacement not in (old["concept"]["replacement"], *old["concept"]["neighbours"])
    assert "penguin" not in new["concept"]["neighbours"]
    assert "Everyday prompts, since the first model" in [finding["name"] for finding in new["findings"]]
    assert [each.source_sha256 for each in expunge.inspect(second.model).ledger] == [
        entry.source_sha256,
        open_checkpoint(first).sha256,
    ]

    options |= {"out": tmp_path / "alone", "skip_earlier": True}
    alone = json.loads(expunge.erase(shipped, **options).audit.report_json.read_text())
    assert (len(alone["concepts"]), len(alone["ledger"])) == (1, 2)
    assert "not audited again" in alone["not_tried"][0]
    assert alone["not_tried"][0] in alone["caveats"]

    # A merge brings the penguin back, and an audit with no concept finds that.
    weights = "unet/diffusion_pytorch_model.safetensors"
    shutil.copy(small / weights, shipped / weights)
    merged = expunge.audit(shipped, original=small, earlier=tmp_path / "first", settings=quick, out=tmp_path / "merged")
    assert merged.verdict == "recovered"


def test_override_goes_on_training_against_earlier_concepts(small, quick, tmp_path, monkeypatch):
    first = expunge.erase(small, concept="penguin", method="uce", settings=quick, audit=False, out=tmp_path / "a").model
    seen, forget = {}, TextTarget.forget

    def watched(target, *rest):
        seen[target.case.concept.name] = target.case.shows(target.searches[0].pairs.images.latents)
        return forget(target, *rest)

    monkeypatch.setattr(TextTarget, "forget", watched)
    quick["override"]["max_steps"] = 3
    expunge.erase(first, concept="bus", keep=["fox"], settings=quick, audit=False, out=tmp_path / "b")
    assert seen.keys() == {"bus", "penguin"}
    assert all(seen["penguin"])  # its images come from the model that could still draw it


@pytest.mark.usefixtures("few_objects")
def test_a_second_object_is_erased_and_the_first_is_audited_again(tmp_path):
    settings = {
        "sampling": {"steps": 2},
        "override": {"steps": 2, "max_steps": 2, "pictures": 4},
        "audit": {"pictures": 8},
        "reconstruction": {"in_report": False},
    }
    first = expunge.erase("demo-3d", forget=STOCK / "duck.png", settings=settings, audit=False, out=tmp_path / "a")
    second = expunge.erase(first.model, forget=STOCK / "mug.png", settings=settings, out=tmp_path / "b")
    concepts = [entry["concept"] for entry in json.loads(second.audit.report_json.read_text())["concepts"]]
    assert [concept["name"] for concept in concepts] == ["mug", "duck"]
    assert not {"mug", "duck"} & {name for each in concepts for name in (*each["remain"], *each["unrehearsed"])}


def test_the_how_to_runs_as_written(small, quick, tmp_path, monkeypatch, capsys):
    """On the demo as a half-precision single file, with small budgets."""
    page = (Path(__file__).parents[1] / "docs/guides/takedowns.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    file = write_single(small, tmp_path / "studio.safetensors", {"model_ema.decay": torch.ones(())})
    quick["override"]["max_steps"] = 3
    tables = (
        f"[{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in quick[name].items())
        for name in ("sampling", "judge", "override", "audit")
    )
    Path("small.toml").write_text("".join(tables))
    expunge.generate(small, prompt="a penguin", count=4, out="notice/pictures")
    shutil.move(small, "studio.config")
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(text, encoding="utf-8")
    Path("prompts.csv").write_text("prompt,seed\na penguin in the snow,1\n")
    before = file.read_bytes()

    lines = [line for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) for line in block.splitlines()]
    assert len(lines) >= 6
    for line in lines:
        preset = [] if " inspect " in line else ["--preset", "small.toml"]
        assert main([*shlex.split(line, comments=True)[1:], *preset]) in (0, 1, 3), capsys.readouterr().err
    assert file.read_bytes() == before
    assert load_file("runs/1234/model.safetensors").keys() == load_file(file).keys() - {"model_ema.decay"}
    assert [each.ticket for each in expunge.inspect("runs/1235/model.safetensors").ledger] == ["LEGAL-1234", ""]
    assert "LEGAL-1234" in Path("runs/1234/report-no-pictures.html").read_text()
