"""`expunge generate`: draw pictures from prompts, or views from a picture."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..checkpoints.folder import Checkpoint, open_checkpoint
from ..errors import InputError
from ..files import atomically
from ..inputs.pictures import to_image
from ..models.loading import load_model
from ..models.sampling import Order, draw
from ..multiview.skipping import draw_views
from ..progress import say
from ..settings.layers import Changes, resolve
from ..settings.schema import Settings
from .picture_run import picture_run
from .run_folder import run_folder

MAX_PICTURES = 100_000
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
    image: str | Path | None = None,
    count: int | None = None,
    turns: Sequence[float] = (),
    tilt: float = 0.0,
    skip: bool = False,
    seed: int = 0,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> GenerateResult:
    """Write `count` PNG files for each prompt, or `count` views round the object in `image`.

    Picture i starts from the noise of seed `seed + i`. Views share the noise of `seed`.
    """
    if not 0 <= seed < 2**63:
        raise InputError(f"the seed must lie between 0 and 2^63, not {seed}")
    checkpoint, asked = open_checkpoint(model), [prompt] if isinstance(prompt, str) else list(prompt)
    chosen = resolve(checkpoint.path, preset, settings, family=checkpoint.family)
    if asked:
        checkpoint.require("sd1")
    if image is not None or turns or tilt or skip:
        checkpoint.require("zero123")
    if image is not None:
        return _views(checkpoint, image, _turns(count, turns), tilt, skip, chosen, out, seed)
    if not asked:
        raise InputError(f"say what to draw with {'--prompt' if checkpoint.family == 'sd1' else '--image'}")
    return _pictures(checkpoint, asked, 1 if count is None else count, chosen, out, seed)


def _pictures(
    checkpoint: Checkpoint, asked: list[str], count: int, chosen: Settings, out: str | Path, seed: int
) -> GenerateResult:
    if not 1 <= len(asked) * count <= MAX_PICTURES:
        raise InputError(f"ask for 1 to {MAX_PICTURES} pictures, not {len(asked) * count}")
    identity = {"job": "generate", "model": checkpoint.sha256, "prompts": asked, "count": count, "seed": seed}
    with run_folder(out, identity | {"sampling": asdict(chosen.sampling)}, [checkpoint.path]) as folder:
        prompts = [text for text in asked for _ in range(count)]
        files = [folder / f"{index:05d}-{_slug(text)}.png" for index, text in enumerate(prompts)]
        missing = [index for index, file in enumerate(files) if not file.exists()]
        if not missing:
            return GenerateResult(tuple(files))
        loaded = load_model(checkpoint, chosen.hardware)
        if cut := sum(len(loaded.word_ids(text)) > loaded.prompt_length - 2 for text in asked):
            say(f"Prompts cut to this model's {loaded.prompt_length - 2} tokens: {cut}")
        size = chosen.sampling.batch * BATCHES_A_SAVE
        for rows in (missing[start : start + size] for start in range(0, len(missing), size)):
            order = Order([prompts[row] for row in rows], [seed + row for row in rows])
            latents = draw(loaded, order, chosen.sampling, f"Drawing up to {rows[-1] + 1} of {len(files)}")
            _save(loaded.decode(latents), [files[row] for row in rows])
    return GenerateResult(tuple(files))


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
    chosen: Settings,
    out: str | Path,
    seed: int,
) -> GenerateResult:
    if not abs(chosen.views.elevation + tilt) <= 90:
        raise InputError(f"a tilt of {tilt:g} degrees takes the camera past the top or the bottom")
    asked = {"job": "generate", "turns": turns, "tilt": tilt, "skip": skip}
    with picture_run(asked, checkpoint, image, chosen, out, seed) as run:
        files = [run.folder / f"{index:05d}-turn-{turn % 360:03.0f}.png" for index, turn in enumerate(turns)]
        if not all(file.exists() for file in files):
            model, skipping = run.studio.model, chosen.skipping if skip else None
            latents = draw_views(run.studio, model.embed(run.picture[None]), torch.tensor(turns), seed, tilt, skipping)
            _save(model.decode(latents), files)
    return GenerateResult(tuple(files))


def _save(pictures: Tensor, files: Sequence[Path]) -> None:
    for picture, file in zip(pictures, files, strict=True):
        with atomically(file) as scratch:
            to_image(picture).save(scratch, "PNG")


def _slug(prompt: str) -> str:
    return re.sub(r"\W+", "-", prompt.lower())[:48].strip("-") or "blank"
