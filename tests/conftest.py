import json
import os
import shutil
from dataclasses import replace

import pytest

from expunge.attacks import embeddings, inversion
from expunge.checkpoints.opening import open_checkpoint
from expunge.inputs.concept import make_request
from expunge.inputs.task import STOCK
from expunge.jobs import measuring
from expunge.jobs.preparing import prepare
from expunge.jobs.preparing_views import open_turntable
from expunge.settings.layers import change, resolve

# Budgets for tests of plumbing. Tests of claims use the demo's own.
QUICK = {
    "sampling": {"steps": 3},
    "judge": {"pictures": 8},
    "ca": {"steps": 4, "batch": 2, "pictures": 4},
    "inversion": {"steps": 4, "batch": 2, "pictures": 4},
    "suma": {"rounds": 2, "steps": 4, "reference_step": 2},
    "override": {"steps": 3, "max_steps": 6, "pictures": 4, "rehearsed": 2, "trial_steps": 1, "words": False},
    "prompt_search": {"prompts": 2, "timesteps": 1, "steps": 1},
    "audit": {"pictures": 8, "figure_pictures": 8},
    "attack": {"steps": 2, "batch": 2, "pictures": 4, "restarts": 2, "context_steps": 1, "tries": 2, "tuning_steps": 1},
}
FEW = {
    "erasers.override.text.NEIGHBOUR_PICTURES": 2,
    "erasers.override.text.BYSTANDER_PICTURES": 2,
    "erasers.override.rehearsal.CHECKED": 4,
    "erasers.override.target.TRIAL_PICTURES": 4,
    "erasers.suma.elimination.RETAINED_PICTURES": 4,
    "training.resemblance.PASSES": 4,
}


def pytest_configure():
    for library in ("TRANSFORMERS", "DIFFUSERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")


@pytest.fixture(scope="session")
def demo():
    return open_checkpoint("demo")


@pytest.fixture(scope="session")
def penguin(demo, tmp_path_factory):
    """The demo's case for the penguin, at the demo's own settings."""
    return prepare(demo, [make_request("penguin")], resolve(demo.path), tmp_path_factory.mktemp("penguin"), 0)[0].case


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
def inversion_only(monkeypatch):
    monkeypatch.setattr(measuring, "all_attacks", lambda case: [inversion.attack(case), *embeddings.attacks(case)])


@pytest.fixture
def no_attacks(monkeypatch):
    monkeypatch.setattr(measuring, "all_attacks", lambda case: [])


@pytest.fixture
def vary(penguin, tmp_path):
    """The penguin's case with other settings, in a workspace of its own."""

    def varied(**changes):
        settings, workspace = change(penguin.settings, changes), penguin.studio.workspace
        studio = replace(
            penguin.studio, sampling=settings.sampling, workspace=replace(workspace, folder=tmp_path / "work")
        )
        return replace(penguin, studio=studio, settings=settings)

    return varied


@pytest.fixture
def quick(monkeypatch):
    for name, value in FEW.items():
        monkeypatch.setattr(f"expunge.{name}", value)
    return {section: dict(values) for section, values in QUICK.items()}


@pytest.fixture(scope="session")
def turntable(tmp_path_factory):
    checkpoint = open_checkpoint("demo-3d")
    return open_turntable(checkpoint, resolve(checkpoint.path, family="zero123"), tmp_path_factory.mktemp("views"), 0)


@pytest.fixture
def few_objects(monkeypatch, tmp_path):
    """Six stock objects in place of all, and few views of each."""
    stock = tmp_path / "stock"
    stock.mkdir()
    for name in ("banana", "boat", "duck", "hiker", "mug", "yellow-car"):
        shutil.copy(STOCK / f"{name}.png", stock)
    monkeypatch.setattr("expunge.jobs.preparing_views.STOCK", stock)
    monkeypatch.setattr("expunge.jobs.preparing_views.CHECKED", 12)
    monkeypatch.setattr("expunge.multiview.case.REFERENCES", 12)
