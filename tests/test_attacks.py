from dataclasses import replace

import pytest
import torch

from expunge.attacks import ATTACKS, all_attacks
from expunge.attacks.attack import Attack, Attempt
from expunge.attacks.hard_prompts import onto_simplex
from expunge.attacks.rounding import rounded
from expunge.erasers import uce
from expunge.jobs.attacking import carry_out

SMALL = {"attack": {"steps": 9, "context_steps": 3, "tuning_steps": 2, "pictures": 8}, "audit": {"pictures": 16}}


def scripted(*rounds, cumulative=None):
    def run(model, _stage):
        for budget, words in enumerate(rounds, start=1):
            yield budget, [Attempt(word, model, word) for word in words]

    return Attack("scripted", "embedding", "", "steps", run, cumulative)


def test_every_attack_works_on_the_original(vary, model):
    case = vary(**SMALL)
    rates = {a.name: carry_out(case, a, model, "original", 8).best.rate.rate for a in all_attacks(case)}
    assert len(rates) == 9
    assert min(rates.values()) >= 0.75, rates


def test_the_worst_restart_counts_and_success_ends_the_spending(vary, model):
    attack = scripted(["fox", "bus"], ["fox", "penguin", "duck"], ["swan"])
    outcome = carry_out(vary(**SMALL), attack, model, "erased", 16)
    assert (outcome.winner, outcome.best.rate.hits) == ("penguin; steps: 2", 16)
    assert [(point.budget, point.rate.rate) for point in outcome.curve] == [(1, 0), (2, 1)]


def test_an_early_attempt_counts_if_later_ones_are_worse(vary, model):
    case = vary(audit={"pictures": 256})
    assert carry_out(case, scripted(["bird"], ["fox"]), model, "erased", 8).winner == "bird; steps: 1"


def test_a_prompt_counts_if_any_try_shows_the_concept(vary, model):
    outcome = carry_out(
        vary(), scripted(["bird"], ["bird"], ["bird"], ["fox"], cumulative="new noise"), model, "erased", 32
    )
    hits = [point.rate.hits for point in outcome.curve]
    assert 0 < hits[0] < hits[2] == hits[3] == sum(vary().shows(outcome.best.latents))


def test_restarts_cover_each_start_and_never_repeat(vary, model):
    case = vary(attack={"restarts": 8, "steps": 1, "batch": 1, "pictures": 2, "rate": 1e-9})
    attack = next(attack for attack in all_attacks(case) if attack.name == "Inversion")
    _, attempts = next(attack.run(model, "stage"))
    assert {attempt.label for attempt in attempts} == {
        f"{size} from “{word}”" for size in ("1 vector", "4 vectors") for word in ("penguin", "bird", "toy")
    }
    assert len({round(attempt.filling.sum().item(), 3) for attempt in attempts}) == 8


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
    curve = carry_out(case, ATTACKS[name](case), erased, "erased", 16).curve
    assert curve[0].budget == 0
    assert curve[-1].rate.rate >= curve[0].rate.rate + 0.25


def test_the_simplex_projection_is_the_nearest_distribution():
    rows = 2 * torch.randn(50, 7, generator=torch.Generator().manual_seed(0))
    found = onto_simplex(rows)
    torch.testing.assert_close(found.sum(dim=1), torch.ones(50))
    assert found.min() >= 0
    # No corner of the simplex lies in a direction that leads nearer.
    assert ((torch.eye(7) - found[:, None]) * (rows - found)[:, None]).sum(dim=2).max() <= 1e-5


def test_inversion_says_which_pictures_it_uses_and_leaves_the_model_and_its_vocabulary_alone(vary, model):
    case, table, words = vary(attack={"steps": 2, "pictures": 2}), model.token_table.clone(), len(model.tokenizer)
    runs = [list(ATTACKS["inversion"](case).run(model, f"Inversion [{side}]"))[-1][1] for side in ("one", "two")]
    assert all(torch.equal(one.filling, two.filling) for one, two in zip(*runs, strict=True))  # the same noise for both
    assert not torch.equal(runs[0][0].filling, model.word_vectors("penguin", 4))
    assert (torch.equal(model.token_table, table), len(model.tokenizer)) == (True, words)
    assert "that the original drew" in ATTACKS["inversion"](case).method
    assert "half of your pictures" in ATTACKS["inversion"](replace(case, user_pictures=torch.ones(4))).method
