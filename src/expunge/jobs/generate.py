"""`expunge generate`: draw pictures from prompts."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ..checkpoints.folder import open_checkpoint
from ..errors import InputError
from ..files import atomically
from ..inputs.pictures import to_image
from ..models.loading import load_model
from ..models.sampling import Order, draw
from ..progress import say
from ..settings.layers import Changes, resolve
from .run_folder import run_folder

MAX_PICTURES = 100_000
BATCHES_A_SAVE = 16


@dataclass(frozen=True)
class GenerateResult:
    files: tuple[Path, ...]


def generate(
    model: str | Path,
    *,
    prompt: str | Sequence[str],
    out: str | Path,
    count: int = 1,
    seed: int = 0,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> GenerateResult:
    """Write `count` PNG files for each prompt. Picture i starts from the noise of seed `seed + i`."""
    asked = [prompt] if isinstance(prompt, str) else list(prompt)
    if not 1 <= len(asked) * count <= MAX_PICTURES:
        raise InputError(f"ask for 1 to {MAX_PICTURES} pictures, not {len(asked) * count}")
    if not 0 <= seed < 2**63:
        raise InputError(f"the seed must lie between 0 and 2^63, not {seed}")
    checkpoint = open_checkpoint(model)
    chosen = resolve(checkpoint.path, preset, settings)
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
            for row, picture in zip(rows, loaded.decode(latents), strict=True):
                with atomically(files[row]) as scratch:
                    to_image(picture).save(scratch, "PNG")
    return GenerateResult(tuple(files))


def _slug(prompt: str) -> str:
    return re.sub(r"\W+", "-", prompt.lower())[:48].strip("-") or "blank"
