"""`compare` and `diagnose`, the study file and the tables."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from families import write_family

import expunge
from expunge.cli.main import main
from expunge.inputs.study import read_study
from expunge.report.tables import as_csv, as_latex, as_markdown
from expunge.studies.runner import CellRunner

STUDIES = Path(__file__).parents[1] / "studies"
STUDY = """
models = "demo"
concepts = [{ name = "penguin", group = "=birds <b>" }]
attacks = ["mine.py:alias"]
methods = [METHODS]
settings.sampling.steps = 3
settings.judge = { pictures = 8, second = "none" }
settings.audit.pictures = 8
quality = { pictures = 8, clip = "demo-clip", features = "mine.py:colours" }
"""
MINE = """
import numpy
from expunge.attacks.attack import Attack, Attempt
from expunge.erasers.erasure import Erasure

def nothing(cases):
    return Erasure({})

def broken(cases):
    raise ZeroDivisionError("oops")

def alias(case):
    run = lambda model, stage: iter([(1, [Attempt("", model, "antarctic bird")])])
    return Attack("Alias", "prompt", "Another name.", "", run)

def colours(images):
    return [numpy.asarray(image.resize((2, 2))).ravel() / 255 for image in images]
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr("expunge.evaluation.scoring.MIN_EACH", 1)
    (tmp_path / "mine.py").write_text(MINE)

    def write(methods):
        (tmp_path / "study.toml").write_text(STUDY.replace("METHODS", methods))
        return tmp_path / "study.toml"

    return write


def table(file):
    return list(csv.DictReader(file.read_text(encoding="utf-8-sig").splitlines()))


def test_cells_are_cached_and_a_failure_stops_no_other(study, tmp_path, monkeypatch):
    out, methods = tmp_path / "out", '{ method = "mine.py:broken", label = "bad" }, "uce"'
    result = expunge.compare(study(methods), out=out)
    assert result.failures == ("bad on 'penguin' in demo, seed 0: ZeroDivisionError: oops",)
    original, bad, uce = table(out / "table.csv")
    assert (original["Alias"], original["The name"], uce["The name"]) == ("1.0", "1.0", "0.0")
    assert (bad["Verdicts"], bad["The name"], original["Concepts"]) == ("1 failed", "", "'=birds <b>")
    assert float(uce["GB"]) > 0 < float(uce["CLIP score"])
    images = [row for row in table(out / "pictures.csv") if row["test"] == "The name"]
    assert [row["hit"] for row in images] == ["1"] * 8 + ["0"] * 8
    page = result.report_html.read_text()
    assert "oops" in page
    assert "birds <b>" not in page

    ran, run = [], CellRunner.run
    monkeypatch.setattr(CellRunner, "run", lambda *given: ran.append(given[1].method_spec.label) or run(*given))
    methods = '{ method = "mine.py:nothing", label = "idle" }, { method = "uce", label = "renamed" }'
    assert not expunge.compare(study(methods), out=out).failures
    assert ran == ["original", "idle"]
    same, idle, renamed = table(out / "table.csv")
    assert renamed == uce | {"Method": "renamed"}
    assert idle["CLIP score"] == same["CLIP score"]
    assert idle["Verdicts"] == "1 recovered"
    assert not (out / "work").exists()


def test_two_processes_divide_the_cells(study, tmp_path):
    methods = ", ".join(f'{{ method = "uce", label = "{n}", settings.uce.ridge = {n} }}' for n in (1, 2))
    file = study(methods)
    file.write_text(
        file.read_text().replace("steps = 3", "steps = 2").replace("pictures = 8, clip", "pictures = 0, clip")
    )
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2", "--main_process_port", "0"]
    command = [sys.executable, *launch, "-m", "expunge", "compare", file, "--out", tmp_path / "out"]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert run.returncode == 0, run.stderr[-2000:]
    assert run.stdout.count("3 cells, of which 0 failed") == 2
    assert [run.stderr.count(f"{n} on 'penguin'") for n in (1, 2)] == [1, 1]
    assert [row["Method"] for row in table(tmp_path / "out/table.csv")] == ["original", "1", "2"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("attacks", "atacks", "no key called atacks; did you mean attacks"),
        ("group", "grup", "no key called concepts.grup"),
        ("settings.audit", "settings.audti", "did you mean audit"),
        ('"uce"', '"ucee"', "no method called 'ucee'"),
        ('"uce"', '"uce", "uce"', "give each a label"),
        ('"uce"', "", "lists no methods"),
        ('"uce"', '{ method = "uce", settings.attack.steps = 1 }', "which all methods of a study must share"),
        ('"uce"', '{ method = "uce", also = "penguin" }', "cannot also erase it"),
        ('"uce"', '"mine.py:absent"', "is not a function"),
        ('"mine.py:alias"', '"cce"', "no attack called 'cce'"),
        ('models = "demo"', 'models = "demo"\nseeds = ["1"]', "seeds must be a whole number"),
        ('models = "demo"', 'models = "demo-3d"', "a Zero123 model"),
        ('models = "demo"', "", "models is missing"),
        ("pictures = 8, clip", 'prompts = "none.txt", clip', "cannot read the prompts"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(old, new, message, study, tmp_path, capsys):
    file = study('"uce"')
    file.write_text(file.read_text().replace(old, new))
    assert main(["compare", str(file), "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_a_study_saved_on_windows_reads_the_same(study):
    clean = read_study(file := study('"uce"'))
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert read_study(file) == clean


@pytest.mark.parametrize(("name", "cells"), [("paper", 2 * 10 * 8), ("demo", 2 * 13), ("ablations", 14)])
def test_the_shipped_studies_pass_a_dry_run(name, cells):
    assert expunge.compare(STUDIES / f"{name}.toml", dry_run=True).cells == cells


def test_users_words_stay_words_in_every_table():
    words = "=1+1 | a_b & \\x{y} <i>\n50%"
    assert next(csv.reader([as_csv([[words, -0.5]])[1:]])) == [f"'{words}", "-0.5"]
    assert as_markdown(["a"], [[words]]).splitlines()[2] == r"| =1+1 \| a\_b \& \\x{y} \<i\> 50% |"
    escaped = r"=1+1 \textbar{} a\_b \& \textbackslash{}x\{y\} \textless{}i\textgreater{} 50\% \\"
    assert escaped in as_latex(["a"], [[words]]).splitlines()


def test_diagnose_shows_each_round_and_keeps_no_token(quick, tmp_path):
    result = expunge.diagnose("demo", concept="penguin", out=tmp_path / "out", settings=quick | {"suma": {"rounds": 1}})
    first, second = json.loads(result.report_json.read_bytes())["rounds"]
    assert first["coverage"] == pytest.approx(abs(second["first_similarity"]), abs=0.1)
    assert second["coverage"] is None
    assert result.report_html.read_text().count("<svg") == 3
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"run.json", "diagnosis.json", "diagnosis.html"}


def test_another_study_and_the_users_own_work_are_left_alone(study, tmp_path):
    out, file = tmp_path / "out", study('"mine.py:nothing"')
    expunge.compare(file, out=out)
    tables, other = (out / "table.csv").read_bytes(), tmp_path / "other.toml"
    other.write_text(file.read_text().replace("mine.py:nothing", "uce"))
    with pytest.raises(expunge.InputError, match="holds another study"):
        expunge.compare(other, out=out)
    (out / "work").mkdir()
    (out / "work/notes.txt").write_text("mine")
    assert "not run: styles, " in expunge.compare(file.rename(other), out=out).caveats[-1]
    assert ((out / "table.csv").read_bytes(), (out / "work/notes.txt").read_text()) == (tables, "mine")


def test_a_study_takes_its_familys_defaults(tmp_path):
    write_family(tmp_path / "xl", "sdxl")
    (tmp_path / "study.toml").write_text('models = "xl"\nconcepts = "fox"\nmethods = "uce"')
    with patch("expunge.studies.worker.CellRunner", side_effect=ZeroDivisionError) as bench:
        expunge.compare(tmp_path / "study.toml", out=tmp_path / "out")
    assert bench.call_args.args[0].settings.sampling.guidance == 5
