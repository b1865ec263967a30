"""Input past a limit gets one line and leaves nothing."""

import subprocess
import sys
import tracemalloc

import pytest

from expunge import InputError
from expunge.cli.main import main
from expunge.inputs.prompt_lists import read_prompts


@pytest.mark.parametrize(
    ("name", "unit", "message"),
    [("a.txt", "a\n", "100000 prompts"), ("a.csv", "a,", "line 1 is longer"), ("a.jsonl", "\n", "2000000 lines")],
)
def test_a_huge_prompt_file_is_refused_without_being_read_whole(name, unit, message, tmp_path):
    (tmp_path / name).write_text(unit * (60_000_000 // len(unit)))
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        read_prompts(tmp_path / name)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize("more", ["", "--dry-run"])
def test_a_symlink_loop_as_the_output_is_named(more, tmp_path, capsys):
    (tmp_path / "loop").symlink_to("loop")
    assert main(["erase", "demo", "--concept", "fox", "--out", str(tmp_path / "loop"), *more.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "form a loop" in line


def test_a_duplicate_among_many_seeds_is_named(tmp_path, capsys):
    seeds = [*range(40_000), 39_999]
    (tmp_path / "study.toml").write_text(f'models = "demo"\nconcepts = "fox"\nmethods = "uce"\nseeds = {seeds}')
    assert main(["compare", str(tmp_path / "study.toml"), "--dry-run"]) == 2
    assert "'39999' twice" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")
@pytest.mark.parametrize("blocks", [16, 4000], ids=["a stage", "the model"])
def test_a_limit_on_file_size_ends_the_run_with_one_line(blocks, small, tmp_path):
    flags = [
        "--concept",
        "penguin",
        "--method",
        "uce",
        "--judge.pictures",
        "8",
        "--judge.second",
        "none",
        "--out",
        tmp_path / "out",
    ]
    command = [
        "sh",
        "-c",
        f'ulimit -f {blocks}; exec "$@"',
        "sh",
        sys.executable,
        "-B",
        "-m",
        "expunge",
        "erase",
        small,
    ]
    run = subprocess.run([*command, *flags], capture_output=True, text=True)
    assert (run.returncode, "Traceback" in run.stderr) == (4, False)
    assert "limit on file size" in run.stderr.splitlines()[-1]
    assert not (tmp_path / "out/model").exists()
