"""What released versions stored keeps opening, and what a later one stores is refused by name."""

import json
from pathlib import Path

import pytest

import expunge
from expunge import InputError
from expunge.checkpoints.opening import open_checkpoint
from expunge.cli.main import main

format_1 = pytest.importorskip("fixtures.write_format_1", reason="the archive needs Python 3.14's zstd")
TAKEDOWN = {"request": "request.toml", "settings": format_1.SETTINGS}
VIEWS = {"settings": format_1.VIEW_SETTINGS}
REOPEN = {
    "finished": lambda: expunge.erase("demo", method="uce", export="partial", out="finished", **TAKEDOWN),
    "single-file": lambda: expunge.erase(
        "first.safetensors", config="demo", method="uce", audit=False, out="single-file", **TAKEDOWN
    ),
    "generated": lambda: expunge.generate("demo", prompt="a fox", settings=format_1.SETTINGS, out="generated"),
    "diagnosis": lambda: expunge.diagnose("demo", concept="penguin", settings=format_1.SETTINGS, out="diagnosis"),
    "views": lambda: expunge.audit("demo-3d", original="demo-3d", forget=format_1.CAR, out="views", **VIEWS),
    "threshold": lambda: expunge.threshold("demo-3d", image=format_1.CAR, out="threshold", **VIEWS),
    "comparison": lambda: expunge.compare("study.toml", out="comparison"),
}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    format_1.unpack(tmp_path)
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file() and file.suffix != ".html"}


def read(file):
    return json.loads(Path(file).read_bytes())


def edit(file, change):
    change(record := read(file))
    Path(file).write_text(json.dumps(record))


@pytest.mark.parametrize("folder", [name for name in REOPEN if name != "comparison"])
def test_a_finished_run_reopens_unchanged_and_its_pages_are_drawn_again(folder):
    before = contents(folder)
    pages = {page: page.read_text().count("data:image") for page in Path(folder).glob("*.html")}
    for page in pages:
        page.unlink()
    REOPEN[folder]()
    assert contents(folder) == before
    assert {page: page.read_text().count("data:image") for page in pages} == pages


def test_a_stored_report_gives_its_findings_and_says_what_was_weakened():
    result = REOPEN["finished"]().audit
    assert [vars(each) for each in result.findings] == read("finished/report.json")["concepts"][0]["findings"]
    assert any("attack.steps is 2" in each for each in result.caveats)
    with pytest.raises(InputError, match=r"audit\.pictures is 8, not 200"):
        expunge.erase(
            "demo", method="uce", request="request.toml", out="finished", settings=format_1.SETTINGS | {"audit": {}}
        )


def test_a_stored_pass_that_the_model_granted_itself_is_not_returned():
    edit("finished/report.json", lambda report: [each.update(verdict="held") for each in (report, *report["concepts"])])
    assert REOPEN["finished"]().verdict == "held"
    edit("finished/report.json", lambda report: report["settings"]["audit"].update(attack_line=0.999))
    with pytest.raises(InputError, match=r"rests on the model's own audit\.attack_line"):
        REOPEN["finished"]()


@pytest.mark.usefixtures("no_attacks")
def test_an_unfinished_run_finishes_and_leaves_no_stage_behind():
    result = expunge.erase("demo", method="ca", out="unfinished", **TAKEDOWN)
    assert read(result.audit.report_json)["settings"]["prompt_search"]["population"] == 64  # as stored
    assert not Path("unfinished/work").exists()


@pytest.mark.parametrize("model", ["finished/model", "single-file/model.safetensors"])
def test_a_ledger_is_read_and_the_next_takedown_seals_it(model):
    (takedown,) = expunge.inspect(model).ledger
    assert (takedown.ticket, takedown.concepts[0]["paraphrases"]) == ("LEGAL-1234", ["tux"])
    options = {"method": "uce", "settings": format_1.SETTINGS, "audit": False}
    saved = expunge.erase(
        model, concept="bus", earlier=["first.safetensors", "prompts.txt"], out="next", **options
    ).model
    assert [each.concepts[0]["name"] for each in expunge.inspect(saved).ledger] == ["penguin", "bus"]
    assert [each.concepts for each in open_checkpoint(saved).ledger()] == [[], []]


@pytest.mark.usefixtures("no_attacks")
def test_a_comparison_keeps_its_cells_and_takes_more():
    cells, table = contents("comparison/cells"), Path("comparison/table.csv").read_bytes()
    for _ in range(2):  # the first call brings it to today's format
        assert REOPEN["comparison"]().cells == 2
        assert (contents("comparison/cells"), Path("comparison/table.csv").read_bytes()) == (cells, table)
    Path("study.toml").write_text(format_1.STUDY.replace('["uce"]', '["uce", "mace"]'))
    assert any("0.1.0 and" in each for each in REOPEN["comparison"]().caveats)
    assert len(contents("comparison/cells").items() - cells.items()) == 1


@pytest.mark.parametrize(
    ("file", "key", "kind"),
    [
        ("finished/run.json", "expunge_run", "run folder"),
        ("finished/report.json", "format", "report"),
        ("diagnosis/diagnosis.json", "format", "diagnosis"),
        ("threshold/threshold.json", "format", "threshold study"),
        ("comparison/comparison.json", "format", "comparison"),
    ],
)
def test_a_newer_format_is_refused_by_name_and_left_alone(file, key, kind):
    edit(file, lambda record: record.update({key: 99}))
    folder = file.partition("/")[0]
    before = contents(folder)
    with pytest.raises(InputError, match=f"{kind} of format 99"):
        REOPEN[folder]()
    assert contents(folder) == before


def test_a_newer_ledger_is_refused_by_name(capsys):
    edit("finished/model/expunge-ledger.json", lambda record: record.update(format=99))
    assert main(["inspect", "finished/model"]) == 2
    assert "ledger of format 99" in capsys.readouterr().err
