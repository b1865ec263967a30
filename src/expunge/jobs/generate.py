"""`expunge generate`: images from prompts, or views from an image."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

import torch
from torch import Tensor

from ..checkpoints.checkpoint import Checkpoint
from ..errors import InputError
from ..files import atomically
from ..inputs.images import to_pillow
from ..inputs.prompt_lists import Prompt, read_prompts, without_minors
from ..inputs.sensitive import refuse_joined
from ..models.loading import load_model
from ..models.opening import Prediction, open_model
from ..models.sampling import generate as generate_latents
from ..models.sampling import listed_batch, warn_of_cuts
from ..multiview.skipping import generate_views
from ..runs.run import Job, open_run
from ..runs.turntable import open_turntable_run
from ..settings.layers import Changes, Choices, defaults

MAX_IMAGES = 100_000
VIEWS, MAX_VIEWS = 12, 720
BATCHES_A_SAVE = 16


@dataclass(frozen=True)
class GenerateResult:
    files: tuple[Path, ...]


def generate(
    model: str | Path,
    *,
    out: str | Path,
    prompt: str | Sequence[str] = (),
    prompts: str | Path | None = None,
    image: str | Path | None = None,
    count: int | None = None,
    turns: Sequence[float] = (),
    tilt: float = 0.0,
    skip: bool = False,
    seed: int = 0,
    config: str | Path | None = None,
    prediction_type: Prediction | None = None,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> GenerateResult:
    """Write `count` PNG files for each prompt, or `count` views round the object in `image`.

    Args:
        model: A bundled model's name, a checkpoint file, a diffusers folder or a hub id.
        out: A new or empty folder. Called again with the same one, it resumes.
        prompt: One or more prompts.
        prompts: A file of them. A row's own seed and guidance are used.
        image: For Zero123: an image of an object, on white or transparency.
        count: Images a prompt (1), or views round the object (12).
        turns: Generate these views instead, in degrees to the right.
        tilt: How far the camera moves up, in degrees.
        skip: Start each view from a blend of reference views.
        seed: Image i starts from the noise of `seed + i`, unless its row has a seed. Views share `seed`.
        config: For a single file of no standard architecture, its diffusers folder.
        prediction_type: "epsilon" or "v_prediction", in place of what the files state.
        preset: "paper", or a TOML file of settings.
        settings: Changes by section, such as `{"sampling": {"steps": 30}}`.
    """
    if not 0 <= seed < 2**63:
        raise InputError(f"the seed must lie between 0 and 2^63, not {seed}")
    asked = list(map(Prompt, [prompt] if isinstance(prompt, str) else prompt))
    for each in asked:
        refuse_joined([each.text])
    if prompts is not None:
        if asked:
            raise InputError("give --prompt or --prompts, not both")
        asked = read_prompts(Path(prompts).expanduser())
    checkpoint = open_model(model, config, prediction_type, settings)
    chosen = Choices(preset, settings)
    if asked:
        checkpoint.require("text")
    if image is not None or turns or tilt or skip:
        checkpoint.require("views")
    if image is not None:
        return _views(checkpoint, image, _turns(count, turns), tilt, skip, chosen, out, seed)
    if not asked:
        raise InputError(f"say what to generate with {'--prompt' if checkpoint.medium == 'text' else '--image'}")
    return _images(checkpoint, asked, 1 if count is None else count, chosen, out, seed)


def _images(
    checkpoint: Checkpoint, asked: list[Prompt], count: int, chosen: Choices, out: str | Path, seed: int
) -> GenerateResult:
    if not 1 <= len(asked) * count <= MAX_IMAGES:
        raise InputError(f"ask for 1 to {MAX_IMAGES} images, not {len(asked) * count}")
    identity = {"job": "generate", "model": checkpoint.sha256, "prediction_type": checkpoint.prediction_type}
    identity |= {"prompts": _digest(asked)}
    job = Job({**identity, "count": count, "seed": seed}, checkpoint, chosen, ["sampling"])
    allowed = set(without_minors(asked))
    with open_run(out, job) as run:
        sampling = run.settings.sampling
        prompts = {
            run.folder / f"{index:05d}-{_slug(each.text)}.png": replace(
                each, seed=seed + index if each.seed is None else (each.seed + index % count) % 2**64
            )
            for index, each in enumerate(each for each in asked for _ in range(count))
            if each in allowed
        }
        if missing := [file for file in prompts if not file.exists()]:
            model = replace(load_model(checkpoint, run.settings.hardware), strict=True)
            warn_of_cuts(model, asked)
            size = sampling.batch * BATCHES_A_SAVE
            for number, files in enumerate(batched(missing, size)):
                batch = listed_batch([prompts[file] for file in files], sampling)
                label = f"Generating up to {number * size + len(files)} of {len(missing)}"
                _save(model.decode(generate_latents(model, batch, sampling, label)), files)
    return GenerateResult(tuple(prompts))


def _digest(prompts: Sequence[Prompt]) -> str:
    """Of the list as Python prints it, a row at a time."""
    digest = hashlib.sha256(b"[")
    for index, each in enumerate(prompts):
        digest.update(f"{', ' if index else ''}{(each.text, each.seed, each.guidance)!a}".encode())
    digest.update(b"]")
    return digest.hexdigest()


def _turns(count: int | None, turns: Sequence[float]) -> list[float]:
    if turns and count is not None:
        raise InputError("give --count or --turns, not both")
    count = len(turns) or (VIEWS if count is None else count)
    if not 1 <= count <= MAX_VIEWS:
        raise InputError(f"ask for 1 to {MAX_VIEWS} views, not {count}")
    if not all(abs(turn) <= 360 for turn in turns):
        raise InputError("each turn must lie between -360 and 360 degrees")
    return list(map(float, turns)) or [360 * index / count for index in range(count)]


def _views(
    checkpoint: Checkpoint,
    image: str | Path,
    turns: list[float],
    tilt: float,
    skip: bool,
    chosen: Choices,
    out: str | Path,
    seed: int,
) -> GenerateResult:
    if not abs(chosen.over(defaults(checkpoint.home, checkpoint.family)).views.elevation + tilt) <= 90:
        raise InputError(f"a tilt of {tilt:g} degrees takes the camera past the top or the bottom")
    asked = {"job": "generate", "turns": turns, "tilt": tilt, "skip": skip}
    with open_turntable_run(asked, checkpoint, image, chosen, out, seed) as run:
        files = [run.folder / f"{index:05d}-turn-{turn % 360:03.0f}.png" for index, turn in enumerate(turns)]
        if not all(file.exists() for file in files):
            model, skipping = run.studio.model, run.settings.skipping if skip else None
            latents = generate_views(
                run.studio, model.embed(run.image[None]), torch.tensor(turns), seed, tilt, skipping
            )
            _save(model.decode(latents), files)
    return GenerateResult(tuple(files))


def _save(images: Tensor, files: Sequence[Path]) -> None:
    for image, file in zip(images, files, strict=True):
        with atomically(file) as scratch:
            to_pillow(image).save(scratch, "PNG")


def _slug(prompt: str) -> str:
    return re.sub(r"\W+", "-", prompt.lower())[:48].strip("-") or "blank"
