"""Interruptions, failures, estimates and several processes."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from conftest import FEW
from safetensors import SafetensorError

import expunge
from expunge import InputError, RunError
from expunge.checkpoints.opening import open_checkpoint
from expunge.cli.main import main
from expunge.erasers import find_method
from expunge.models.denoiser import Denoiser
from expunge.models.sampling import generate
from expunge.training import loop

CONSTANTS = FEW | {"planning.judges.PANEL": 1, "training.loop.SAVE_SECONDS": 0, "training.loop.SAVE_SHARE": 1e9}
# The command, with the tests' small budgets, saving after every step.
SCRIPT = f"""
import importlib, json, sys
import expunge
from expunge.evaluation import result
from expunge.models.denoiser import Denoiser
for name, value in {CONSTANTS}.items():
    module, _, constant = name.rpartition(".")
    setattr(importlib.import_module("expunge." + module), constant, value)
result.standard_attacks = lambda _: ["inversion", "unlearndiff", "fine-tuning"]
rows, run = [], Denoiser._run
Denoiser._run = lambda *given: rows.append(len(given[3])) or run(*given)
expunge.erase(**json.loads(sys.argv[1]))
sys.stdout.write(f"rows {{sum(rows)}}\\n")
"""


@pytest.fixture
def afresh(monkeypatch):
    """For tests of every pass, and of the last bit."""
    monkeypatch.setattr("expunge.training.studio.generate", generate)


def command(tmp_path, options, *launcher):
    (script := tmp_path / "job.py").write_text(SCRIPT)
    return [sys.executable, *launcher, script, json.dumps(options, default=str)]


@pytest.mark.usefixtures("afresh")
def test_a_killed_run_resumes_to_the_same_bytes_and_other_settings_are_refused(small, quick, tmp_path):
    quick["override"] |= {"steps": 12, "max_steps": 12}
    options = {"model": small, "concept": "penguin", "settings": quick, "audit": False}
    with subprocess.Popen(command(tmp_path, options | {"out": tmp_path / "killed"}), stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not list(tmp_path.glob("killed/work/*/override*unfinished*")):
            time.sleep(0.01)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    assert not (tmp_path / "killed/model").exists()
    with pytest.raises(InputError, match="its seed is 0, not 1"):
        expunge.erase(out=tmp_path / "killed", seed=1, **options)
    models = [expunge.erase(out=tmp_path / name, **options).model for name in ("killed", "whole")]
    assert len({open_checkpoint(model).sha256 for model in models}) == 1


def test_suma_resumes_to_the_same_bytes_however_often_it_is_stopped(small, quick, tmp_path, monkeypatch):
    options = {"concept": "penguin", "settings": quick, "audit": False, "method": "suma"}
    whole, step, calls = expunge.erase(small, out=tmp_path / "whole", **options).model, loop.Training._step, []

    def stopping(training, *rest):
        calls.append(training.stage)
        if len(calls) % 4 == 0:
            raise KeyboardInterrupt
        step(training, *rest)

    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "SAVE_SHARE", 1e9)
    monkeypatch.setattr(loop.Training, "_step", stopping)
    for _ in range(6):
        try:
            expunge.erase(small, out=tmp_path / "stopped", **options)
        except KeyboardInterrupt:
            continue
    assert len(calls) == 12 + 3  # no step was done twice
    assert open_checkpoint(tmp_path / "stopped/model").sha256 == open_checkpoint(whole).sha256


def test_two_processes_share_the_rows_and_agree_with_one(small, quick, tmp_path):
    quick["override"] |= {"max_steps": 3}
    quick["hardware"] = {"precision": "float32"}
    options = {"model": small, "concept": "penguin", "settings": quick}
    launcher = "-m accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port 0".split()
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    rows = []
    for name, launch in (("one", []), ("two", launcher)):
        job = command(tmp_path, options | {"out": tmp_path / name}, *launch)
        done = subprocess.run(job, capture_output=True, text=True, env=environment, check=False)
        assert done.returncode == 0, done.stderr
        rows += [int(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("rows")]
    assert len(rows) == 3
    assert max(rows[1:]) < 0.55 * rows[0]

    old, one, two = (open_checkpoint(path).tensors("unet") for path in (small, *tmp_path.glob("*/model")))
    apart, moved = (sum((one[name].float() - other[name]).square().sum() for name in old) for other in (two, old))
    assert apart < 0.01 * moved
    reports = [json.loads((tmp_path / name / "report.json").read_text())["concepts"][0] for name in ("one", "two")]
    assert reports[0]["findings"] == reports[1]["findings"]


def full_disk(tensors, file, metadata):
    Path(file).write_bytes(b"half")
    raise SafetensorError("Error while serializing: I/O error: No space left on device (os error 28)")


def fail(error):
    def failing(*_):
        raise error

    return failing


@pytest.mark.parametrize(
    ("target", "failure", "message"),
    [
        ("expunge.checkpoints.tensor_files.save_file", full_disk, "is full; make room"),
        ("torch.save", fail(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))), "is full; make room"),
        ("shutil.disk_usage", lambda _: SimpleNamespace(free=1), "GB are free"),
        ("expunge.training.loop.Training._step", lambda *_: torch.empty(2**50), "out of memory"),
        ("expunge.training.loop.Training._step", fail(torch.OutOfMemoryError("CUDA out of memory.")), "hardware.batch"),
        (
            "expunge.erasers.ca.distillation_terms",
            lambda *_: [torch.nan * torch.ones((), requires_grad=True)],
            "not finite",
        ),
    ],
)
def test_a_failure_is_explained_and_leaves_no_model(target, failure, message, small, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(target, failure)
    with pytest.raises(RunError, match=message):
        expunge.erase(small, concept="penguin", method="ca", settings=quick, out=tmp_path / "out")
    assert not list((tmp_path / "out").glob("*model*"))


def test_a_dry_run_estimates_and_writes_nothing(tmp_path, capsys):
    options = {"settings": {"judge": {"pictures": 8, "references": 4}}, "dry_run": True, "out": tmp_path / "out"}
    cheap, dear = (
        expunge.erase("demo", concept=names, method=method, **options).estimate
        for names, method in (("penguin", "uce"), (["penguin", "taxi"], "override"))
    )
    assert cheap.seconds["Erasing"] == (0, 0) < dear.seconds["Erasing"]
    assert 8e6 < cheap.disk < dear.disk
    assert 2e7 < cheap.memory <= dear.memory
    flags = "--concept penguin --drop swan --judge.pictures 8 --judge.references 4 --dry-run".split()
    assert main(["audit", "demo", "--original", "demo", *flags, "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("Auditing", "Neighbours (--keep, --drop)", "duck"))
    assert "swan" not in printed
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["override", "distil", "suma", "ca", "esd"])
@pytest.mark.usefixtures("afresh")
def test_the_estimate_counts_the_passes_that_are_made(method, vary, quick, monkeypatch):
    case, made, run = vary(**quick, esd={"steps": 4, "bank": 2}), Counter(), Denoiser._run

    def counted(*given):
        prediction = run(*given)
        made[prediction.requires_grad] += len(prediction)
        return prediction

    monkeypatch.setattr(Denoiser, "_run", counted)
    find_method(method, "sd1").erase([case])
    cost = find_method(method, "sd1").cost(case.settings)
    least, most = cost.least, cost.most
    assert 0.7 * least.forward <= made[False] <= 1.5 * most.forward
    assert least.trained <= made[True] <= most.trained
