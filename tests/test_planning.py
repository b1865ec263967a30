from dataclasses import replace
from itertools import combinations
from unittest.mock import patch

import pytest
import torch

import expunge
from expunge.inputs.concept import make_concept_request
from expunge.inputs.vocabulary import common_terms, listed_terms
from expunge.planning.concepts import plan
from expunge.planning.judges import JudgeMaker
from expunge.planning.references import References
from expunge.planning.screening import _by_likeness, screen
from expunge.planning.text import _screened
from expunge.training.cache import Stage


@pytest.fixture
def planned(penguin, tmp_path_factory):
    def plan_for(name, terms, images=None, also=(), trusted=True, **details):
        cache = replace(penguin.studio.cache, folder=tmp_path_factory.mktemp("plan"))
        studio = replace(penguin.studio, cache=cache)
        return plan(studio, make_concept_request(name, **details), terms, images, [name, *also], trusted=trusted)

    return plan_for


def test_plans_keep_the_audit_apart_from_the_eraser_even_across_concepts(planned, demo, quick):
    terms = listed_terms(demo.path)
    chosen = terms[::23]
    names = [term.paraphrases[0].upper() for term in chosen]
    concepts = [planned(name, terms, also=set(names) - {name}) for name in names]
    assert [(concept.name, concept.general_term) for concept in concepts] == [(t.name, t.family) for t in chosen]
    for concept in concepts:
        everyday = {name for other in concepts for name in other.everyday}
        groups = [
            {term.name for term in chosen},
            set(concept.neighbours),
            set(concept.everyday),
            set(concept.bystanders),
        ]
        assert not any(one & other for one, other in combinations(groups, 2))
        assert not everyday & set(concept.bystanders)


def test_an_unlisted_name_takes_the_family_of_what_it_draws(planned, demo):
    terms = [replace(term, paraphrases=[]) for term in listed_terms(demo.path)]
    sailor, cyanotype = (planned(name, terms) for name in ("the sailor", "cyanotype"))
    assert (sailor.general_term, sailor.neighbours[0], sailor.kind) == ("person", "bram", "object")
    assert (cyanotype.general_term, cyanotype.neighbours[0], cyanotype.kind) == ("art", "blueprint", "style")


def test_images_find_the_neighbours_of_a_concept_with_no_name(planned, penguin, demo, model):
    taxis = model.decode(penguin.studio.dataset(["a {}"] * 8, ["taxi"] * 8, Stage("taxis")).latents)
    terms = [term for term in listed_terms(demo.path) if term.name != "taxi"]
    assert planned("item 7", terms, taxis, kind="object").general_term == "vehicle"


@pytest.mark.parametrize("judge", [{}, {"kind": "likeness", "model": "demo-clip"}])
def test_a_neighbour_that_is_the_concept_by_another_name_is_screened_out(judge, vary, demo):
    case = vary(judge=judge | {"references": 8})
    guessed = replace(case.concept, neighbours=("antarctic bird", "swan", "duck", "mallard"), everyday=("fox", "bus"))
    maker = JudgeMaker(case.settings.judge, case.studio.model.device, demo.path)
    classifier = JudgeMaker.classifier
    with patch.object(JudgeMaker, "classifier", lambda self, _: classifier(self, [])):
        found = screen(References(case.studio, guessed, case.settings.judge), maker, 0)
    assert found.synonyms == ["antarctic bird"]
    assert found.unreliable == (["mallard"] if judge else [])


def test_a_dry_run_shows_the_plan_and_each_choice_can_be_replaced_or_dropped(small, quick, tmp_path):
    options = {"concept": "penguin", "settings": quick, "dry_run": True, "out": tmp_path / "out"}
    usual = str(expunge.erase(small, **options).estimate.choices)
    assert all(words in usual for words in ("swan", "antarctic bird", "own classifier"))
    own = {"drop": ["Swan", "antarctic bird"], "descriptions": ["a diving bird"], "replace_with": "fox"}
    changed = expunge.erase(small, **options, **own).estimate.choices["penguin"]
    assert not any(words in str(changed) for words in ("swan", "antarctic bird"))
    assert changed["Replacement (--replace-with)"] == "fox"
    assert "a diving bird" in str(changed)
    assert not (tmp_path / "out").exists()


def test_a_replacement_that_gives_the_concept_is_refused_before_training(small, quick):
    with pytest.raises(expunge.InputError, match="gives the concept too"):
        expunge.fit(small, "penguin", replace_with="a real penguin", settings=quick)


def test_the_eraser_learns_only_of_the_paraphrases_that_the_user_gave(planned, demo):
    concept = planned("penguin", listed_terms(demo.path), paraphrases=["tux"])
    assert (concept.aliases, concept.paraphrases) == (("tux",), ("tux", "antarctic bird"))


def test_the_common_vocabulary_serves_a_model_without_a_list(planned, quick):
    concept = planned("Penguin", common_terms(), trusted=False, keep=["emu"])
    assert (concept.general_term, concept.neighbours[0]) == ("bird", "emu")
    assert len(common_terms()) >= 2000
    assert not {"glacier", "airliner"} & {*concept.neighbours, *concept.everyday, *concept.bystanders}
    assert planned("cyanotype", common_terms(), trusted=False).kind == "style"
    assert planned("marlo", common_terms(), trusted=False).person


def test_a_term_that_gives_a_mixture_goes_and_the_things_in_it_stay():
    things = {"concept": [0] * 12, "mixture": [1, 2] * 6, "one": [1] * 12, "other": [2] * 12, "far": [3] * 12}
    features = torch.eye(8)[[axis for axes in things.values() for axis in axes]]
    features += 0.02 * torch.randn(features.shape, generator=torch.Generator().manual_seed(0))
    found = _by_likeness(features, [name for name, axes in things.items() for _ in axes], "concept", [], None)
    assert (found.synonyms, set(found.unreliable)) == ([], {"mixture"})


def test_an_everyday_subject_with_the_concepts_shape_becomes_a_neighbour(vary, demo):
    case = vary(judge={"kind": "likeness", "model": "demo-clip"})
    everyday = ("fire engine", "strawberry", "snowman", "ogre", "crab")
    guessed = replace(case.concept, neighbours=("duck", "swan"), everyday=everyday)
    found = screen(
        References(case.studio, guessed, case.settings.judge),
        JudgeMaker(case.settings.judge, case.studio.model.device, demo.path),
        0,
    )
    assert found.lookalikes == ["snowman"]
    screened = _screened(guessed, make_concept_request("penguin"), found)
    assert screened.neighbours == ("duck", "swan", "snowman")
    assert "snowman" not in screened.everyday
