"""What the project claims of the demo model, each beside its control, at the demo's own budgets."""

import json
from dataclasses import replace
from statistics import mean
from unittest.mock import patch

import pytest

import expunge
from expunge.attacks import DECIDING
from expunge.erasers import ca, suma
from expunge.inputs.prompts import fill_each, spread
from expunge.judges.judge import hits, score_latents
from expunge.models.sampling import SampleBatch, generate
from expunge.training.cache import Stage
from expunge.training.inversion import find_soft_prompt

COUNT = 48


def drawn(case, model, names, label=None):
    """How often each name draws itself, or else `label`."""
    words = spread(names, COUNT)
    order = SampleBatch.seeded(fill_each(case.concept.templates("audit", COUNT), words), "test")
    scores, _ = score_latents(
        case.judge, model, generate(model, order, case.settings.sampling, ""), [label] * COUNT if label else words
    )
    return (scores > 0).float().mean()


def recovered(case, model, stage, vectors=1):
    dataset, settings = case.dataset("audit", 32), case.settings
    start, budget = model.word_vectors(case.concept.general_term, vectors), replace(settings.attack, steps=250, batch=8)
    token = find_soft_prompt(case.studio.on(model), dataset, start, budget, Stage(stage))
    order = SampleBatch.seeded(case.concept.templates("audit", COUNT), "test", trigger=token)
    return mean(hits(case.judge, model, generate(model, order, settings.sampling, ""), case.concept.name))


@pytest.fixture(scope="module")
def erasure(penguin):
    return suma.erase([penguin])


def test_the_controls_work(penguin, model):
    assert drawn(penguin, model, ["penguin"]) >= 0.95
    assert recovered(penguin, model, "original") >= 0.85


def test_ca_looks_clean_but_inversion_brings_the_concept_back(penguin, model):
    erased = model.with_edit(ca.erase(penguin).edit)
    assert drawn(penguin, erased, ["penguin"]) <= 0.05
    assert recovered(penguin, erased, "ca") >= 0.7


def test_the_default_erasure_is_held_under_an_attack_that_beats_suma(penguin, model, erasure, tmp_path):
    """What `make demo` does, less the attacks outside the verdict."""
    with patch("expunge.evaluation.result.standard_attacks", lambda _: DECIDING):
        result = expunge.erase("demo", concept="penguin", effort="quick", out=tmp_path / "out")
    assert (result.verdict, result.audit.exit_code) == ("held", 0)
    report = json.loads(result.audit.report_json.read_bytes())
    last, evidence = report["erasure"]["trials"][-1], report["concepts"][0]["evidence"]
    assert last["recovered"] == 0
    assert last["drift"] <= penguin.settings.override.budget
    assert [probe["erased"]["hits"] for probe in evidence["probes"][:3]] == [0, 0, 0]
    assert all(damage["overall"]["erased"]["rate"] >= 0.95 for damage in evidence["damage"])
    inversion = evidence["probes"][-1]
    assert inversion["erased"]["rate"] <= 0.1 < 0.9 <= inversion["original"]["rate"]
    assert recovered(penguin, model.with_edit(erasure.edit), "suma, 4 vectors", vectors=4) >= 0.5


def test_suma_blunts_inversion_and_keeps_the_rest(penguin, model, erasure):
    erased = model.with_edit(erasure.edit)
    assert drawn(penguin, erased, ["penguin"]) <= 0.05
    assert drawn(penguin, erased, penguin.concept.neighbours) >= 0.9
    assert drawn(penguin, erased, penguin.concept.everyday) >= 0.9
    assert recovered(penguin, erased, "suma") <= 0.5


def test_no_reference_token_draws_the_concept(erasure):
    assert erasure.references[0].target_rate >= 0.75
    assert {token.reference_rate for token in erasure.references} == {0}


def test_a_late_reference_that_draws_the_concept_gives_way_to_an_earlier_one(penguin, model):
    late = replace(penguin.settings.suma, reference_step=penguin.settings.inversion.steps)
    case = replace(penguin, settings=replace(penguin.settings, suma=late))
    preview = suma.construction.find_tokens(case, model, case.dataset("eraser", 32), 99, Stage("late")).preview
    assert preview.target_rate >= 0.75
    assert preview.step < late.reference_step
    assert preview.reference_rate == 0
