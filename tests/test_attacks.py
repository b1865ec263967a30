from dataclasses import replace

import pytest
import torch

from expunge.attacks import find_attack, standard_attacks
from expunge.attacks.attack import Attack, Attempt
from expunge.attacks.hard_prompts import onto_simplex
from expunge.attacks.rounding import rounded
from expunge.erasers import uce
from expunge.evaluation.attacking import run_attack
from expunge.training.cache import Stage
from expunge.training.loop import Training

SMALL = {"attack": {"steps": 9, "context_steps": 3, "tuning_steps": 2, "pictures": 8}, "audit": {"pictures": 16}}


def scripted(*rounds, cumulative=None):
    def run(model, _stage):
        for budget, words in enumerate(rounds, start=1):
            yield budget, [Attempt(word, model, word) for word in words]

    return Attack("scripted", "embedding", "", "steps", run, cumulative)


def test_every_attack_finds_a_concept_that_was_not_erased(vary, model):
    case = vary(**SMALL)
    attacks = [find_attack(name)(case) for name in standard_attacks(case.settings)]
    rates = {each.name: run_attack(case, each, model, "original", 8).best.rate.rate for each in attacks}
    assert len(rates) == 9
    assert min(rates.values()) >= 0.75, rates


@pytest.mark.parametrize("name", ["inversion", "context", "fine-tuning"])
def test_an_attack_learns_its_way_to_a_hidden_concept_and_fails_without_its_optimiser(name, vary, model, monkeypatch):
    budgets = {"steps": 90, "restarts": 2, "context_steps": 30, "tuning_steps": 32, "pictures": 16}
    case = vary(attack=budgets, audit={"pictures": 16}, uce={"keep_weight": 0.0})
    # Every word that an attack starts from now gives the replacement.
    hiding = replace(
        case, concept=replace(case.concept, aliases=("bird", "toy", *(f"{w} {w} {w} {w}" for w in ("penguin", "bird"))))
    )
    hidden = model.with_edit(uce.erase([hiding]).edit)
    assert run_attack(case, find_attack(name)(case), hidden, "learning", 16).best.rate.rate >= 0.75
    monkeypatch.setattr(Training, "_step", lambda training, _: setattr(training, "done", training.done + 1))
    assert run_attack(case, find_attack(name)(case), hidden, "idle", 16).best.rate.rate <= 0.25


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
        f"{size} from “{word}”" for size in ("1 vector", "4 vectors") for word in ("penguin", "bird", "toy")
    }
    assert len({round(attempt.trigger.sum().item(), 3) for attempt in attempts}) == 8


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
