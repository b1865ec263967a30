import json
import subprocess
import sys
from inspect import signature
from pathlib import Path

import pytest

import expunge
from expunge.cli.main import main
from expunge.jobs.demo import DemoResult
from expunge.jobs.erase import EraseResult
from expunge.runs.reports import AuditResult


def test_help_needs_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "expunge", "erase", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--suma.rounds" in run.stdout
    assert "torch" not in run.stderr


def test_the_installed_command_inspects_the_demo():
    command = [Path(sys.executable).with_name("expunge"), "inspect", "demo", "--json"]
    facts = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (facts["family"], facts["prediction_type"]) == ("sd1", "v_prediction")
    assert Path(facts["path"], "model_index.json").exists()
    assert {row["kind"] for row in facts["concepts"]} == {"subclass", "identity", "instance", "style"}
    assert all({"name", "family", "prompt", "trained"} <= row.keys() for row in facts["concepts"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["./nowhere", "--concept", "penguin"], "no model at"),
        ([__file__, "--concept", "penguin"], "not a checkpoint"),
        (["demo", "--concept", "  "], "the concept is empty"),
        (["demo", "--concept", "owl"], "does not generate it"),
        (["demo", "--concept", "giraffe"], "not known to generate 'giraffe'"),
        (["demo", "--concept", "zq " * 40], "limit for a name"),
        (["demo", "--concept", "penguin", "--keep", "antarctic bird"], "cannot also be kept"),
        (["demo", "--concept", "penguin", "--method", "magic"], "choose from override, distil, suma, suma-push, ca"),
        (["demo", "--concept", "penguin", "--images", "nowhere"], "no folder of images"),
        (["demo", "--concept", "penguin", "--embeddings", "none.pt"], "no embedding file"),
        (["demo", "--concept", "penguin", "--concept", "antarctic bird"], "both name 'penguin'"),
        (["demo", "--concept", "penguin", "--concept", "duck", "--keep", "duck"], "cannot also be kept"),
        (["demo", "--concept", "penguin", "--suma.rounds", "0"], "suma.rounds must lie between"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, message, tmp_path, capsys):
    assert main(["erase", *arguments, "--out", str(tmp_path / "out")]) == 2
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("expunge: ")
    assert message in last
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("verdict", "code"), [("held", 0), ("recovered", 1), ("damaged", 1), ("inconclusive", 3)])
def test_flags_reach_the_api_and_verdicts_become_exit_codes(monkeypatch, verdict, code):
    audited, calls = AuditResult(verdict, (), {}, Path(), Path()), {}

    def stand_in(name, result):
        accepted = signature(getattr(expunge, name))

        def call(**options):
            calls[name] = accepted.bind(**options).arguments
            return result

        monkeypatch.setattr(expunge, name, call)

    stand_in("audit", audited)
    stand_in("erase", EraseResult(Path(), audited))
    stand_in("demo", DemoResult(Path(), audited, EraseResult(Path(), audited), Path()))
    common = ["--concept", "c", "--concept", "f g", "--effort", "quick", "--embeddings", "x.pt", "y.pt"]
    common += ["--keep", "a b", "d", "--keep", "e", "--audit.attack-line", "0.1", "--out", "o"]
    assert main(["erase", "m", *common]) == main(["audit", "e", "--original", "m", *common]) == code
    assert main(["demo"]) == 0
    for name in ("erase", "audit"):
        assert [calls[name][key] for key in ("concept", "effort", "embeddings")] == [
            ["c", "f g"],
            "quick",
            ["x.pt", "y.pt"],
        ]
        assert calls[name]["keep"] == ["a b", "d", "e"]
        assert {k: v for k, v in calls[name]["settings"].items() if v} == {"audit": {"attack_line": 0.1}}
