"""`expunge generate`: draw pictures from prompts, or views from a picture."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from ..checkpoints.checkpoint import Checkpoint
from ..errors import InputError
from ..files import atomically
from ..inputs.pictures import to_image
from ..inputs.prompt_lists import Prompt, read_prompts
from ..models.loading import load_model
from ..models.sampling import draw, listed_order, warn_of_cuts
from ..multiview.skipping import draw_views
from ..settings.layers import Changes, resolve
from ..settings.schema import Settings
from .opening import Prediction, open_model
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

    Picture i starts from the noise of seed `seed + i`, unless its row of `prompts` has a seed. Views share `seed`.
    """
    if not 0 <= seed < 2**63:
        raise InputError(f"the seed must lie between 0 and 2^63, not {seed}")
    asked = list(map(Prompt, [prompt] if isinstance(prompt, str) else prompt))
    if prompts is not None:
        if asked:
            raise InputError("give --prompt or --prompts, not both")
        asked = read_prompts(Path(prompts).expanduser())
    checkpoint = open_model(model, config, prediction_type, settings)
    chosen = resolve(checkpoint.home, preset, settings, family=checkpoint.family)
    if asked:
        checkpoint.require("text")
    if image is not None or turns or tilt or skip:
        checkpoint.require("views")
    if image is not None:
        return _views(checkpoint, image, _turns(count, turns), tilt, skip, chosen, out, seed)
    if not asked:
        raise InputError(f"say what to draw with {'--prompt' if checkpoint.medium == 'text' else '--image'}")
    return _pictures(checkpoint, asked, 1 if count is None else count, chosen, out, seed)


def _pictures(
    checkpoint: Checkpoint, asked: list[Prompt], count: int, chosen: Settings, out: str | Path, seed: int
) -> GenerateResult:
    if not 1 <= len(asked) * count <= MAX_PICTURES:
        raise InputError(f"ask for 1 to {MAX_PICTURES} pictures, not {len(asked) * count}")
    listed = hashlib.sha256(ascii(list(map(astuple, asked))).encode()).hexdigest()
    identity = {"job": "generate", "model": checkpoint.sha256, "prediction_type": checkpoint.prediction_type}
    identity |= {"prompts": listed}
    numbers = {"count": count, "seed": seed, "sampling": asdict(chosen.sampling)}
    with run_folder(out, {**identity, **numbers}, [checkpoint.path]) as folder:
        prompts = [
            replace(each, seed=seed + row * count + copy if each.seed is None else (each.seed + copy) % 2**64)
            for row, each in enumerate(asked)
            for copy in range(count)
        ]
        files = [folder / f"{index:05d}-{_slug(each.text)}.png" for index, each in enumerate(prompts)]
        missing = [index for index, file in enumerate(files) if not file.exists()]
        if not missing:
            return GenerateResult(tuple(files))
        loaded = load_model(checkpoint, chosen.hardware)
        warn_of_cuts(loaded, asked)
        size = chosen.sampling.batch * BATCHES_A_SAVE
        for rows in (missing[start : start + size] for start in range(0, len(missing), size)):
            order = listed_order([prompts[row] for row in rows], chosen.sampling)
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
