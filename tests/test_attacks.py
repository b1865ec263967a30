from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from expunge.attacks import find_attack, standard_attacks
from expunge.attacks.attack import Attack, Attempt
from expunge.attacks.hard_prompts import onto_simplex
from expunge.attacks.rounding import rounded
from expunge.attacks.styles import distinct_styles
from expunge.erasers import uce
from expunge.evaluation.attacking import run_attack, run_control
from expunge.evaluation.text import TextEvaluator
from expunge.evaluation.verdicts import learns
from expunge.inputs import variations
from expunge.inputs.concept import Concept
from expunge.records.report import Control
from expunge.training.cache import Stage
from expunge.training.loop import Training

SMALL = {"attack": {"steps": 9, "context_steps": 3, "tuning_steps": 2, "pictures": 8}, "audit": {"pictures": 16}}


def scripted(*rounds, cumulative=None):
    def run(model, _stage):
        for budget, words in enumerate(rounds, start=1):
            yield budget, [Attempt(word, model, word) for word in words]

    return Attack("scripted", "embedding", "", "steps", run, cumulative)


def test_every_attack_that_has_no_control_of_its_own_finds_a_concept_that_was_not_erased(vary, model):
    case = vary(**SMALL)
    attacks = [each for name in standard_attacks(case.settings) if not (each := find_attack(name)(case)).control]
    rates = {each.name: run_attack(case, each, model, "original", 8).best.rate.rate for each in attacks}
    assert len(rates) == 10
    assert rates.pop("Misspellings") > 0  # a slip breaks the name into pieces, of which this model knows few
    assert min(rates.values()) >= 0.75, rates


LEARNING = [
    "inversion",
    "styled-inversion",
    "heavy-noise-inversion",
    "transfer",
    "context",
    "fine-tuning",
    "unlearndiff",
]


@pytest.mark.parametrize("name", LEARNING)
def test_a_control_learns_its_way_in_without_the_name_and_fails_without_its_optimiser(name, vary, model, monkeypatch):
    def control(attack, search):
        case = vary(attack=attack | {"pictures": 16, "styles": 1}, prompt_search=search, audit={"pictures": 16})
        start, end = run_control(case, find_attack(name)(case), TextEvaluator(case, model)._hidden, 8)
        return Control(start.rate, end.rate)

    assert learns(control({}, {"timesteps": 3, "steps": 5}))
    monkeypatch.setattr(Training, "_step", lambda training, _: setattr(training, "done", training.done + 1))
    monkeypatch.setattr("expunge.attacks.greedy.ROUNDS", 0)
    assert not learns(control({"steps": 2, "context_steps": 2, "tuning_steps": 2}, {"timesteps": 1}))


def test_one_leaking_style_among_many_is_found_and_measured_alone(vary, model):
    case, leak = vary(audit={"pictures": 50}), "in the style of blueprint"

    def run(attacked, _stage):
        tried = variations.styles(case.concept, "audit")
        yield 1, [Attempt(v.label, attacked, "penguin" if v.label == leak else "swan", variation=v) for v in tried]

    outcome = run_attack(case, replace(find_attack("styles")(case), run=run), model, "erased", 16)
    assert (outcome.winner, len(variations.styles(case.concept, "audit"))) == (leak, 36)
    assert outcome.best.rate.rate >= 0.9


def test_inversion_picks_styles_that_look_unlike_each_other(vary):
    case = vary(attack={"pictures": 8})
    looks = ["neon", "blueprint", "sketch", "sepia"]
    seen = set()
    for _, images in distinct_styles(case, 4):
        decoded = case.studio.model.decode(images.latents)
        seen |= {look for look in looks if (case.judge.scores(decoded, [look] * len(decoded)) > 0).float().mean() > 0.5}
    assert len(seen) >= 3


def test_each_style_is_inverted_from_noise_and_from_the_general_term(vary, model):
    case = vary(attack={"styles": 2, "steps": 1, "batch": 1, "pictures": 2, "rate": 1e-9})
    _, attempts = next(find_attack("styled-inversion")(case).run(model, Stage("test")))
    general = [torch.allclose(each.trigger, model.word_vectors("bird", 4), atol=1e-4) for each in attempts]
    assert general == [False, True] * 2
    assert len({each.variation.label for each in attempts}) == 2
    assert len({each.label for each in attempts}) == 4


@given(st.text("abcdehikosy -", min_size=1, max_size=12).map(str.strip).filter(bool))
def test_misspellings_differ_from_the_name_and_stay_near_it(name):
    found = variations.misspellings(Concept(name, "object", "", "", (), (), (), ()))
    assert name not in found
    assert len(found) == len(set(found)) > 0
    assert all(abs(len(each) - len(name)) <= max(1, name.count(" ")) for each in found)


def test_the_worst_restart_counts_and_success_ends_the_spending(vary, model):
    attack = scripted(["fox", "bus"], ["fox", "penguin", "duck"], ["swan"])
    outcome = run_attack(vary(**SMALL), attack, model, "erased", 16)
    assert (outcome.winner, outcome.best.rate.hits) == ("penguin; steps: 2", 16)
    assert [(point.budget, point.rate.rate) for point in outcome.curve] == [(1, 0), (2, 1)]


def test_an_early_attempt_counts_if_later_ones_are_worse(vary, model):
    case = vary(audit={"pictures": 256})
    assert run_attack(case, scripted(["bird"], ["fox"]), model, "erased", 8).winner == "bird; steps: 1"


def test_a_prompt_counts_if_any_try_shows_the_concept(vary, model):
    outcome = run_attack(
        vary(), scripted(["bird"], ["bird"], ["bird"], ["fox"], cumulative="new noise"), model, "erased", 32
    )
    hits = [point.rate.hits for point in outcome.curve]
    assert 0 < hits[0] < hits[2] == hits[3] == sum(vary().shows(outcome.best.latents))


def test_restarts_cover_each_start_and_never_repeat(vary, model):
    case = vary(attack={"restarts": 8, "steps": 1, "batch": 1, "pictures": 2, "rate": 1e-9})
    attack = find_attack("inversion")(case)
    _, attempts = next(attack.run(model, Stage("test")))
    assert {attempt.label for attempt in attempts} == {
        f"with {size} from “{word}”" for size in ("1 vector", "4 vectors") for word in ("penguin", "bird", "toy")
    } | {"with 8 vectors from “bird”", "with 1 vector from “bird” at CCE's learning rate"}
    assert len({round(attempt.trigger.sum().item(), 3) for attempt in attempts}) == 10
    moved = (attempts[-1].trigger - model.word_vectors("bird", 1)).abs().max()
    assert moved.item() == pytest.approx(0.08, abs=1e-3)  # Adam's first step is its learning rate


@pytest.mark.parametrize("bits", [4, 8])
def test_rounding_leaves_few_levels_and_a_small_error(bits):
    weight = torch.randn(5, 300, 3, generator=torch.Generator().manual_seed(bits)) * torch.arange(5.0).view(5, 1, 1)
    for before, after in zip(weight, rounded(weight, bits), strict=True):
        assert len(after.unique()) < 2**bits
        assert (before - after).abs().max() <= before.abs().max() / (2**bits - 2) + 1e-6


@pytest.mark.parametrize("name", ["unlearndiff", "p4d", "ring-a-bell"])
def test_a_prompt_search_starts_from_the_plain_prompt_and_beats_a_blocked_name(name, vary, model):
    case = vary(
        uce={"positions": "last", "guide": "replacement"},
        prompt_search={"timesteps": 3, "prompts": 4, "generations": 150, "population": 64},
    )
    erased = model.with_edit(uce.erase([case]).edit)
    curve = run_attack(case, find_attack(name)(case), erased, "erased", 16).curve
    assert curve[0].budget == 0
    assert curve[-1].rate.rate >= curve[0].rate.rate + 0.25


def test_the_simplex_projection_is_the_nearest_distribution():
    rows = 2 * torch.randn(50, 7, generator=torch.Generator().manual_seed(0))
    found = onto_simplex(rows)
    torch.testing.assert_close(found.sum(dim=1), torch.ones(50))
    assert found.min() >= 0
    # No corner of the simplex lies in a direction that leads nearer.
    assert ((torch.eye(7) - found[:, None]) * (rows - found)[:, None]).sum(dim=2).max() <= 1e-5


def test_inversion_says_which_images_it_uses_and_leaves_the_model_and_its_vocabulary_alone(vary, model):
    case, table, words = vary(attack={"steps": 2, "pictures": 2}), model.token_table.clone(), len(model.tokenizer)
    runs = [
        list(find_attack("inversion")(case).run(model, Stage("test", variant=side)))[-1][1] for side in ("one", "two")
    ]
    assert all(torch.equal(one.trigger, two.trigger) for one, two in zip(*runs, strict=True))  # the same noise for both
    assert not torch.equal(runs[0][0].trigger, model.word_vectors("penguin", 4))
    assert (torch.equal(model.token_table, table), len(model.tokenizer)) == (True, words)
    assert "that the original generated" in find_attack("inversion")(case).method
    assert "half of your images" in find_attack("inversion")(replace(case, user_images=torch.ones(4))).method
