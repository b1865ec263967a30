"""A verdict computed again from the images that an audit kept."""

import csv
import io
import json
import re
import shlex
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import expunge
from expunge import InputError
from expunge.cli import main as cli
from expunge.inputs.labels import read_labels

SETTINGS = {
    "sampling": {"steps": 3},
    "judge": {"pictures": 8, "references": 4},
    "audit": {"pictures": 24, "figure_pictures": 8, "prompt_line": 0.25},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its model is gone, since rejudging needs none."""
    folder = tmp_path_factory.mktemp("run")
    (folder / "prompts.txt").write_text("a penguin\n=a bus\n")
    options = {"method": "uce", "replace_with": "swan", "prompts": folder / "prompts.txt", "keep_images": True}
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("expunge.evaluation.result.standard_attacks", lambda _: ["misspellings"])
        patched.setattr("expunge.planning.concepts.EVERYDAY", 3)
        result = expunge.erase("demo", concept="penguin", settings=SETTINGS, out=folder / "out", **options)
    assert result.verdict == "held"
    shutil.rmtree(result.model)
    return folder / "out"


def evidence(file):
    """Less the images' bytes, whose last bit depends on how many were decoded together."""
    return json.loads(re.sub(rb'"data:[^"]*"', b'""', file.read_bytes()))["concepts"][0]["evidence"]


def labels(run):
    return list(csv.DictReader(io.StringIO((run / "images/labels.csv").read_text(encoding="utf-8-sig"))))


def test_the_same_labels_give_the_same_evidence_and_another_exposure_its_own_verdict(run, tmp_path):
    result = expunge.rejudge(run, exposure="weights", out=tmp_path / "out")
    assert evidence(result.report_json) == evidence(run / "report.json")
    assert (result.verdict, result.verdicts["embeddings"]) == ("inconclusive", "held")
    assert "'=a bus" in [row["prompt"] for row in labels(run)]


def test_a_persons_labels_overrule_the_judge_and_the_run_is_left_alone(run, tmp_path, capsys, monkeypatch):
    before = {file: file.stat().st_mtime_ns for file in run.rglob("*")}
    missed = [row["file"] for row in labels(run) if row["test"] == "The name" and "/erased-" in row["file"]][:16]
    (file := tmp_path / "mine.csv").write_text("Shows;File\n" + "".join(f"YES;{name}\n" for name in missed))
    assert cli.main(["rejudge", str(run), "--labels", str(file), "--out", str(tmp_path / "out")]) == 1
    printed = capsys.readouterr().out
    assert "16 of 24" in printed
    assert "A person corrected the labels of 16 images" in printed
    assert {file: file.stat().st_mtime_ns for file in run.rglob("*")} == before
    with pytest.raises(InputError, match="holds another run"):
        expunge.rejudge(run, exposure="prompts", out=tmp_path / "out")

    command = json.loads((tmp_path / "out/report.json").read_bytes())["advice"]["command"]
    assert command in printed
    monkeypatch.setattr(cli, "_run", lambda name, options: (name, options["replace_with"], options["method"]))
    assert cli.main(shlex.split(command)[1:]) == ("erase", "swan", "override")


def test_another_judge_is_checked_and_then_decides(run, tmp_path):
    result = expunge.rejudge(run, settings={"judge": {"model": "demo-clip"}}, out=tmp_path / "out")
    name = evidence(result.report_json)["probes"][0]
    assert [each["judge"] for each in name["readings"]] == ["likeness in demo-clip features"]
    assert name["erased"]["hits"] <= 2 < 20 <= name["original"]["hits"]
    assert any("lower bounds" in each for each in result.caveats)
    (tmp_path / "blind.py").write_text("def judge(images, label):\n    return [False] * len(images)\n")
    blind = {"judge": {"kind": "function", "function": f"{tmp_path}/blind.py:judge", "model": "demo-clip"}}
    with pytest.raises(InputError, match="misses it"):
        expunge.rejudge(run, settings=blind, out=tmp_path / "blind")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,shows\nother.png,yes\n", "not among the run's images"),
        ("file,shows\na.png,perhaps\n", "line 2 .* write yes or no"),
        ("file,shows\na.png,yes\na.png,no\n", "contradicts"),
        ("a.png,yes\n", "needs a header"),
        ("file,shows\n", "changes no label"),
    ],
)
def test_labels_that_cannot_be_used_are_refused_by_their_cause(text, message, run, tmp_path):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        expunge.rejudge(run, labels=tmp_path / "mine.csv", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_run_that_kept_no_images_says_how_to_keep_them(run, tmp_path):
    shutil.copytree(run, tmp_path / "plain", ignore=shutil.ignore_patterns("images"))
    with pytest.raises(InputError, match="--keep-images"):
        expunge.rejudge(tmp_path / "plain", out=tmp_path / "out")


@given(
    st.dictionaries(st.from_regex(r"[a-z]{1,4}/[a-z]{1,4}\.png", fullmatch=True), st.booleans()),
    st.sampled_from(",;\t"),
    st.sampled_from([("no", "yes"), ("FALSE", "TRUE"), ("0", "1"), (" No", "Y ")]),
    st.sampled_from(["", "\ufeff", "Checked by us\r\n\r\n"]),
)
def test_labels_read_the_same_however_a_spreadsheet_saves_them(tmp_path_factory, shows, delimiter, words, opening):
    rows = [["File", "prompt", "shows"], *([name, 'a, "b"; c', words[each]] for name, each in shows.items())]
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows(rows)
    (file := tmp_path_factory.getbasetemp() / "labels.csv").write_bytes((opening + stream.getvalue()).encode())
    assert read_labels(file) == shows
