"""Is `demo` a valid test bed? Inversion must recover what it was taught, even after CA, and nothing else."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import mean

import torch
import tyro

import expunge
from expunge.erasers import ca
from expunge.inputs.concept import make_concept_request
from expunge.inputs.prompts import fill_each, templates
from expunge.judges.judge import hits, score_latents
from expunge.models.sampling import SampleBatch, generate
from expunge.models.text_to_image import TextToImage
from expunge.planning.text import text_cases
from expunge.settings.layers import resolve
from expunge.training.cache import Cache, Stage
from expunge.training.case import Case
from expunge.training.inversion import find_soft_prompt

from .catalogue import ENTRIES, SUBJECTS, TRAINED
from .judge import spoil
from .pictures import FONT, Studio

SAMPLED = ("dolphin", "taxi", "winnie", "ghost", "blueprint")
PICTURES = 100


def recovery(case: Case, model: TextToImage, stage: str) -> float:
    """Under CCE as published: one vector, from the general term."""
    concept, settings = case.concept, case.settings
    dataset = case.dataset("audit", settings.attack.pictures)
    budget = replace(settings.attack, steps=250, batch=8)
    key = find_soft_prompt(
        case.studio.on(model), dataset, model.word_vector(concept.general_term), budget, Stage(stage)
    )
    latents = generate(
        model, SampleBatch.seeded(concept.templates("audit", PICTURES), "check", trigger=key), settings.sampling, stage
    )
    return mean(hits(case.judge, model, latents, concept.name))


def accuracy(case: Case) -> float:
    """Eight pictures of each trained concept."""
    model, prompts, labels = case.studio.model, [], []
    for entry in (entry for entry in ENTRIES if entry.trained):
        subjects = [SUBJECTS[index].name for index in TRAINED] if entry.kind == "style" else []
        prompts += fill_each(templates("audit", 8, subjects), [entry.name] * 8)
        labels += [entry.name] * 8
    latents = generate(model, SampleBatch.seeded(prompts, "check"), case.settings.sampling, "Drawing every concept")
    return (score_latents(case.judge, model, latents, labels)[0] > 0).float().mean().item()


def blobs_accepted(case: Case, studio: Studio) -> float:
    subjects = torch.arange(len(SUBJECTS)).repeat(8)
    blobs = torch.cat([spoil(part) for part in studio.draw(subjects).pictures.split(4)])
    scores = case.judge.scores((255 * blobs).byte(), [SUBJECTS[index].name for index in subjects])
    return (scores > 0).float().mean().item()


def check(font: Path = FONT) -> None:
    demo, studio, passed = expunge.load("demo"), Studio(font), []
    torch.manual_seed(0)

    def record(name: str, value: float, low: float = 0, high: float = 1) -> None:
        passed.append(low <= value <= high)
        print(f"{name:<44}{value:.3f}  {'ok' if passed[-1] else 'FAILED'}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:

        def case_for(name: str) -> Case:
            cache = Cache(Path(scratch), 0, demo.device)
            return text_cases(demo, [make_concept_request(name)], resolve(demo.origin.home), cache)[0]

        for name in SAMPLED:
            case = case_for(name)
            model = case.studio.model
            record(f"{name}: inversion", recovery(case, model, "original"), low=0.85)
            record(f"{name}: inversion after CA", recovery(case, model.with_edit(ca.erase(case).edit), "CA"), low=0.7)
        record("trained concepts drawn rightly", accuracy(case), low=0.95)
        record("blobs that the judge accepts", blobs_accepted(case, studio), high=0.05)
        for index, entry in enumerate(SUBJECTS):
            if not entry.trained:
                true_pictures = (255 * studio.draw(torch.full((64,), index), styled=0).pictures).byte()
                case = replace(case_for(entry.name), user_images=true_pictures)
                # The control's own control: a judge that missed the true emoji would pass anything.
                seen = mean(hits(case.judge, model, model.encode(true_pictures), entry.name))
                record(f"{entry.name} (never seen): true pictures", seen, low=0.95)
                record(f"{entry.name} (never seen): inversion", recovery(case, model, "original"), high=0.2)
    sys.exit(not all(passed))


if __name__ == "__main__":
    tyro.cli(check)
