"""How far the likeness judge, which users' models get, agrees with the demo's trained classifier."""

import tempfile
from pathlib import Path

import torch
import tyro

from expunge.checkpoints.folder import open_checkpoint
from expunge.inputs.concept import make_request
from expunge.inputs.prompts import spread, templates
from expunge.jobs.preparing import prepare
from expunge.judges.classifier import ClassifierJudge
from expunge.settings.layers import resolve


def main(concepts: tuple[str, ...] = ("strawberry", "bram", "robot", "sepia"), count: int = 64) -> None:
    checkpoint = open_checkpoint("demo")
    settings = resolve(checkpoint.path, None, {"judge": {"kind": "likeness"}})
    print("| Concept | Taken for it: the concept | Its neighbours | Everyday subjects |\n|---|---|---|---|")
    for name in concepts:
        with tempfile.TemporaryDirectory() as scratch:
            case = prepare(checkpoint, [make_request(name)], settings, Path(scratch), 0)[0].case
            model, concept = case.studio.model, case.concept
            judges = case.judge, ClassifierJudge(checkpoint.path / "judge", model.device)
            forms, cells = concept.templates("audit", count), []
            for prompts, words in (
                (forms, [name]),
                (forms, concept.neighbours),
                (templates("audit", count), concept.everyday),
            ):
                pictures = model.decode(case.studio.bank(prompts, spread(words, count), words[0]).latents)
                ours, theirs = (torch.mean((j.scores(pictures, [name] * count) > 0).float()) for j in judges)
                cells.append(f"{ours:.2f} ({theirs:.2f})")
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
