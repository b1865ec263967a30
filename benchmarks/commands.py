"""The work round the networks, on inputs of the usual size and of ten times that."""

import csv
import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tyro
from PIL import Image

import expunge
from expunge.checkpoints.opening import open_checkpoint
from expunge.inputs.images import read_images
from expunge.inputs.prompt_lists import read_prompts
from expunge.models.loading import load_model
from expunge.report.page import render
from expunge.settings.schema import Hardware

from .costs import apart, now
from .random_weights import write_random
from .rows import Row
from .tables import record_table

PHOTO = (3000, 2000)


def main(report: Path = Path("runs/demo/report.json")) -> None:
    """`report` is that of any finished text audit."""
    lines = []

    def call(name: str, job: Callable[..., Row | None], *arguments: object) -> None:
        costs = apart(job, *arguments)
        lines.append([name, costs["seconds"], costs["gigabytes"]])

    def command(name: str, *arguments: object) -> None:
        started = now()
        subprocess.run([sys.executable, "-m", "expunge", *map(str, arguments)], check=True, capture_output=True)
        lines.append([f"expunge {name}", now() - started, ""])

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command("--help", "--help")
        command("inspect demo", "inspect", "demo")
        command("generate, one prompt", "generate", "demo", "--prompt", "a fox", "--out", folder / "one")
        command("erase --dry-run", "erase", "demo", "--concept", "lion", "--dry-run", "--out", folder / "dry")
        file = write_random("sdxl", folder / "sdxl.safetensors")
        command("inspect, 7 GB", "inspect", file)
        for stage in ("hash", "load", "save"):
            call(f"7 GB: {stage}", _large_file, file, stage)
        for count in (3000, 30_000):
            call(f"Read {count} prompts", partial(_only, read_prompts), _prompts(folder, count))
        for count in (300, 3000):
            call(f"generate, {count} prompts", _generate, _prompts(folder, count))
        for count in (100, 1000):
            call(f"Read {count} photographs of 6 megapixels", partial(_only, read_images), _photos(folder, count), 512)
        for count in (2, 20):
            call(f"erase with uce, {count} concepts", _erase, folder, count)
            call(f"Render a report of {count} concepts", _render, report, count)
    record_table("commands", ["", "Seconds", "GB"], lines)


def _only(work: Callable[..., object], *arguments: object) -> None:
    work(*arguments)


def _large_file(file: Path, stage: str) -> Row:
    checkpoint = open_checkpoint(file)
    edit = {name: weight + 1 for name, weight in checkpoint.tensors("unet").items() if "attn2.to_k" in name}
    started = now()
    {
        "hash": lambda: checkpoint.sha256,
        "load": lambda: load_model(checkpoint, Hardware(precision="float16")),
        "save": lambda: checkpoint.save(edit, checkpoint.saved_in(file.parent)),
    }[stage]()
    return {"seconds": now() - started}


def _prompts(folder: Path, count: int) -> Path:
    with (file := folder / f"{count}.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("prompt", "seed"), *((f"a fox, number {row}", row) for row in range(count))])
    return file


def _generate(prompts: Path) -> None:
    expunge.generate("demo", prompts=prompts, out=prompts.with_suffix(""))


def _photos(parent: Path, count: int) -> Path:
    (folder := parent / f"{count} photos").mkdir()
    chance = np.random.default_rng(0)
    image = Image.fromarray(chance.integers(256, size=(100, 150, 3), dtype=np.uint8)).resize(PHOTO)
    for row in range(count):
        image.paste((row % 256, row // 256 * 60, 0), (1400, 900, 1600, 1100))
        image.save(folder / f"{row}.jpg", quality=90)
    return folder


def _erase(folder: Path, count: int) -> None:
    names = [term.name for term in expunge.inspect("demo").concepts if term.trained][::3][:count]
    expunge.erase("demo", concept=names, method="uce", audit=False, out=folder / f"{count} concepts")


def _render(file: Path, count: int) -> None:
    report = json.loads(file.read_bytes())
    render(report | {"concepts": report["concepts"][:1] * count}, "text.html")


if __name__ == "__main__":
    tyro.cli(main)
