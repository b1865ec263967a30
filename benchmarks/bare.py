"""One erasure on `demo`, and one on a copy without its judge and list of concepts, as users' models are.

Both are then asked for the concept in each style. `demo`'s classifier counts the images of both.
"""

import shutil
from pathlib import Path

import tyro
from torch import Tensor

import expunge
from expunge.files import BUNDLED
from expunge.inputs.images import to_pillow
from expunge.judges.classifier import ClassifierJudge
from expunge.models.sampling import SampleBatch, generate
from expunge.models.text_to_image import TextToImage
from expunge.settings.layers import resolve

from .tables import record_table

STYLES = ("neon", "blueprint", "sketch", "sepia")
COUNT, GIVEN = 32, 6


def main(concept: str = "robot", seed: int = 1, out: Path = Path("runs/bare")) -> None:
    original, sampling = expunge.load("demo"), resolve(BUNDLED / "demo").sampling
    judge = ClassifierJudge(BUNDLED / "demo/judge", original.device)
    leave_out = shutil.ignore_patterns("judge", "concepts.json")
    bare = expunge.load(shutil.copytree(BUNDLED / "demo", out / "model", ignore=leave_out, dirs_exist_ok=True))

    def images(model: TextToImage, prompt: str, count: int, stream: str) -> Tensor:
        return model.decode(generate(model, SampleBatch.seeded([prompt] * count, seed, stream), sampling))

    given = list(map(to_pillow, images(original, f"a {concept}", GIVEN, "given")))
    erased = [each.with_edit(expunge.fit(each, concept, images=given, seed=seed).edit) for each in (original, bare)]
    rows = []
    for prompt in (f"a {concept}", *(f"a {concept} in the style of {style}" for style in STYLES)):
        scores = (
            judge.scores(images(model, prompt, COUNT, prompt), [concept] * COUNT) for model in (original, *erased)
        )
        rows.append([prompt, *((each > 0).float().mean().item() for each in scores)])
    record_table("bare", ["Prompt", "Original", "Erased, demo", "Erased, bare demo"], rows)


if __name__ == "__main__":
    tyro.cli(main)
