import json
import os
import shutil
from dataclasses import replace

import pytest
import torch
from hypothesis import settings
from samples import generate_once

import expunge
from expunge.checkpoints.opening import open_checkpoint
from expunge.inputs.concept import make_concept_request
from expunge.inputs.task import STOCK
from expunge.multiview.turntable import Turntable
from expunge.planning import judges
from expunge.planning.text import text_cases
from expunge.settings.layers import change, resolve
from expunge.training import studio
from expunge.training.cache import Cache

# Budgets for tests of plumbing. Tests of claims use the demo's own.
QUICK = {
    "sampling": {"steps": 3},
    "judge": {"pictures": 8, "references": 4},
    "ca": {"steps": 4, "batch": 2, "pictures": 4},
    "inversion": {"steps": 4, "batch": 2, "pictures": 4},
    "suma": {"rounds": 2, "steps": 4, "reference_step": 2},
    "override": {
        "steps": 3,
        "max_steps": 6,
        "pictures": 4,
        "rehearsed": 2,
        "trial_steps": 1,
        "words": False,
        "styles": 0,
        "adversaries": 2,
    },
    "distil": {"steps": 2, "batch": 2, "pictures": 6},
    "prompt_search": {"prompts": 2, "timesteps": 1, "steps": 1},
    "audit": {"pictures": 8, "figure_pictures": 8},
    "attack": {
        "steps": 2,
        "batch": 2,
        "pictures": 4,
        "restarts": 2,
        "styles": 1,
        "context_steps": 1,
        "tries": 2,
        "tuning_steps": 1,
    },
}
FEW = {
    "erasers.override.text.NEIGHBOUR_IMAGES": 2,
    "erasers.override.text.SUBJECT_IMAGES": 2,
    "erasers.override.retain.CHECKED": 4,
    "erasers.override.text.STYLE_IMAGES": 2,
    "erasers.override.trial.IMAGES": 2,
    "erasers.distil.REDIRECTED": 2,
    "erasers.distil.STYLES": 0,
    "erasers.suma.elimination.RETAINED_IMAGES": 4,
    "training.resemblance.PASSES": 4,
    "attacks.greedy.ROUNDS": 1,
    "attacks.greedy.PROPOSED": 2,
}


settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=20)
settings.load_profile("seeded")


def pytest_configure():
    judges.PANEL = 1  # a second judge needs a thousand references, so only tests that ask for `panel` have one
    studio.generate = generate_once
    for library in ("TRANSFORMERS", "DIFFUSERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")


def case_for(name, chosen, seed=0, model="demo"):
    model = expunge.load(model)
    return text_cases(model, [make_concept_request(name)], chosen, Cache(None, seed, model.device))[0]


def with_folder(case, folder):
    """The same case with an empty cache, in memory if there is no folder."""
    return replace(case, studio=replace(case.studio, cache=replace(case.studio.cache, folder=folder)))


@pytest.fixture(scope="session")
def demo():
    return open_checkpoint("demo")


@pytest.fixture(scope="session")
def penguin(demo):
    """The demo's case for the penguin, at the demo's own settings."""
    return case_for("penguin", resolve(demo.path))


@pytest.fixture(scope="session")
def model(penguin):
    return penguin.studio.model


@pytest.fixture
def demo_copy(demo, tmp_path):
    return shutil.copytree(demo.path, tmp_path / "a model")


@pytest.fixture
def small(demo_copy):
    """The demo with a shorter list of concepts, which makes for a shorter audit."""
    names = ("penguin", "duck", "swan", "fox", "bus", "rose", "apple", "ghost", "crab")
    rows = json.loads((demo_copy / "concepts.json").read_text())
    (demo_copy / "concepts.json").write_text(json.dumps([row for row in rows if row["name"] in names]))
    return demo_copy


@pytest.fixture
def panel(monkeypatch):
    monkeypatch.setattr(judges, "PANEL", 2)


@pytest.fixture
def inversion_only(monkeypatch):
    monkeypatch.setattr("expunge.evaluation.result.standard_attacks", lambda _: ["inversion"])


@pytest.fixture
def no_attacks(monkeypatch):
    monkeypatch.setattr("expunge.evaluation.result.standard_attacks", lambda _: [])


@pytest.fixture
def vary(penguin):
    """The penguin's case with other settings, in a cache of its own."""

    def varied(**changes):
        chosen = change(penguin.settings, changes)
        return with_folder(
            replace(penguin, studio=replace(penguin.studio, sampling=chosen.sampling), settings=chosen), None
        )

    return varied


@pytest.fixture
def quick(monkeypatch):
    for name, value in FEW.items():
        monkeypatch.setattr(f"expunge.{name}", value)
    return {section: dict(values) for section, values in QUICK.items()}


@pytest.fixture(scope="session")
def turntable():
    model = expunge.load("demo-3d")
    chosen = resolve(model.origin.home, family="zero123")
    return Turntable(model, chosen.sampling, chosen.views, Cache(None, 0, model.device))


@pytest.fixture
def few_objects(monkeypatch, tmp_path):
    """Six stock objects in place of all, and few views of each."""
    stock = tmp_path / "stock"
    stock.mkdir()
    for name in ("banana", "boat", "duck", "hiker", "mug", "yellow-car"):
        shutil.copy(STOCK / f"{name}.png", stock)
    monkeypatch.setattr("expunge.planning.views.STOCK", stock)
    monkeypatch.setattr("expunge.planning.views.CHECKED", 12)
    monkeypatch.setattr("expunge.multiview.case.REFERENCES", 12)
