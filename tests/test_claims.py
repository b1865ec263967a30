"""What the project claims of the demo model, each beside its control, at the demo's own budgets."""

from dataclasses import replace
from statistics import mean

import pytest

from expunge.erasers import ca, override, suma
from expunge.evaluation.result import evaluate_cases
from expunge.inputs.prompts import fill_each, spread
from expunge.judges.judge import hits, score_latents
from expunge.models.sampling import SampleBatch, generate
from expunge.settings.layers import scaled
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


def test_override_on_plain_images_resists_an_attack_that_beats_suma_and_is_caught_in_another_style(
    penguin, model, erasure
):
    one_round = replace(penguin.settings.override, steps=300, max_steps=300, trial_steps=3, styles=0)
    made = override.METHOD.erase([replace(penguin, settings=replace(penguin.settings, override=one_round))])
    erased = model.with_edit(made.edit)
    assert made.trials[-1].drift <= one_round.budget
    assert made.trials[-1].guided_drift <= one_round.guided_budget
    assert recovered(penguin, erased, "override", vectors=4) <= 0.2
    assert recovered(penguin, model.with_edit(erasure.edit), "suma, 4 vectors", vectors=4) >= 0.5

    case = replace(penguin, settings=scaled(penguin.settings, "quick"), replaced=True)
    found = evaluate_cases([case], erased, "quick", ["styled-inversion"])
    failed = {each.name: each.verdict for each in found.findings if each.verdict != "held"}
    assert failed == {"Inversion in other styles": "recovered"}
    assert found.verdicts == {"prompts": "held", "embeddings": "recovered", "weights": "recovered"}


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
