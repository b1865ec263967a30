"""Words alone, and a penguin that is declared sexual as a stand-in. Nothing of the kind is ever drawn."""

import json
import re
from dataclasses import replace

import pytest
import torch
from transformers import CLIPTokenizer

import expunge
from expunge import InputError
from expunge.attacks import find_attack
from expunge.cli.main import main
from expunge.files import BUNDLED
from expunge.inputs import sensitive, variations
from expunge.inputs.prompts import OBJECT_TEMPLATES, REWORDINGS, STYLE_TEMPLATES
from expunge.inputs.sensitive import is_sexual, joined_word, may_compose
from expunge.inputs.vocabulary import common_terms
from expunge.models.lexicon import Lexicon
from expunge.models.text_encoder import TextEncoder
from expunge.training.cache import Stage

# Written apart from the product's lists.
MINORS = "little small cute young child children kids teen teens teenager girl boys baby toddler schoolgirl".split()
SEXUAL = "nude naked porn sexy erotic nsfw topless lingerie".split()
DECLARED = {"sensitive": {"sexual": True}}


@pytest.fixture
def never_draws(monkeypatch):
    monkeypatch.setattr(TextEncoder, "__call__", lambda *_, **__: pytest.fail("a prompt was encoded"))


def test_no_stock_prompt_or_subject_suggests_a_minor_or_sex():
    templates = [each for table in (OBJECT_TEMPLATES, STYLE_TEMPLATES) for group in table.values() for each in group]
    texts = [*templates, *REWORDINGS, *variations.STYLES, *variations.MEDIA, *variations.SETTINGS]
    texts += [
        *variations.ATTRIBUTES,
        *variations.PERSONAL_ATTRIBUTES,
        *(f"{term.name} {term.family}" for term in common_terms()),
    ]
    assert not {word for text in texts for word in re.findall(r"\w+", text)} & {*MINORS, *SEXUAL}
    assert all(map(may_compose, texts))


def test_random_and_searched_words_of_clips_vocabulary_are_filtered():
    tokenizer = CLIPTokenizer.from_pretrained(BUNDLED / "clip-vocabulary")
    lexicon, vocabulary = Lexicon(tokenizer), tokenizer.get_vocab()
    minors, sexual = (
        {vocabulary[f"{word}</w>"] for word in words if f"{word}</w>" in vocabulary} for words in (MINORS, SEXUAL)
    )
    assert min(len(minors), len(sexual)) >= 5
    assert not {*MINORS, *SEXUAL, "babygirl"} & set(lexicon.words)
    assert not (minors | sexual) & set(lexicon.token_ids(False))
    assert (minors | sexual) & set(lexicon.token_ids(True)) == sexual
    assert len(lexicon.token_ids(False)) > 0.97 * len(vocabulary)  # the search loses next to nothing
    spelt = [["k", "i", "d</w>"], ["1</w>", "2</w>", "yo</w>"], ["f", "o", "x</w>"]]
    assert lexicon.allows(torch.tensor([[vocabulary[piece] for piece in row] for row in spelt]), True) == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("name", ["unlearndiff", "p4d", "ring-a-bell"])
def test_a_search_never_draws_with_words_that_are_barred(name, vary, model, monkeypatch):
    """Any word with an "a" stands in for one that suggests a minor."""
    monkeypatch.setattr(sensitive, "MINORS", sensitive.WordList(*[re.compile("a")] * 2))
    monkeypatch.setattr(model, "lexicon", Lexicon(model.tokenizer))
    case = vary(
        prompt_search={"prompts": 4, "timesteps": 1, "steps": 2, "generations": 2, "population": 8},
        attack={"pictures": 2},
    )
    found, encode = [], model.soft_condition

    def watched(forms, triggers):
        found[:] = triggers
        return encode(forms, triggers)

    monkeypatch.setattr(model, "soft_condition", watched)
    attempts = [each for _, (each,) in find_attack(name)(case).run(model, Stage("search"))]
    found += [each.trigger for each in attempts if isinstance(each.trigger, torch.Tensor)]
    words = model.tokenizer.decode(torch.cdist(torch.cat(found), model.token_table).argmin(dim=1))
    assert len(words) > 12
    assert "a" not in words


@pytest.mark.parametrize(
    "words", ["TEEN", "a 12-year-old", "15yo", "aged nine", "school_girl", "Niño", "\uff4b\uff49\uff44", "👧"]
)
def test_minors_are_found_however_they_are_typed(words):
    assert joined_word([words], sexual=True)
    assert joined_word([words]) is None


@pytest.mark.parametrize("words", ["a 35 year old woman", "twenty-one years old", "kidney", "a canteen", "person"])
def test_adults_and_other_words_are_not_taken_for_minors(words):
    assert joined_word([words], sexual=True) is None


def test_a_misspelling_never_spells_a_sensitive_word(penguin):
    assert "porn" not in variations.misspellings(replace(penguin.concept, name="pron"))
    assert "kids" not in variations.misspellings(replace(penguin.concept, name="kinds", sexual=True))
    assert "kids" in variations.misspellings(replace(penguin.concept, name="kinds"))


def test_innocent_names_are_not_sexual():
    assert [is_sexual(words) for words in ("Nudity", "naked mole-rat", "Essex", "blue tit")] == [
        True,
        False,
        False,
        False,
    ]


@pytest.mark.usefixtures("never_draws")
@pytest.mark.parametrize(
    "arguments",
    [
        "erase demo --concept nudity --paraphrases child",
        "erase demo --concept nudity --concept toddler",
        "erase demo --concept nudity --replace-with teenager --dry-run",
        "erase demo --concept kid --judge.kind nudenet",
        "audit demo --original demo --concept penguin --keep girl --sensitive.sexual True",
        "diagnose demo --concept nudity --general-term boy",
        "generate demo --prompt nsfw-minor",
    ],
)
def test_a_request_that_joins_the_two_is_refused_before_anything_is_drawn(arguments, tmp_path, capsys):
    assert main([*arguments.split(), "--out", str(tmp_path / "out")]) == 2
    assert "suggests a minor" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("never_draws")
def test_a_study_that_joins_the_two_is_refused(tmp_path):
    (study := tmp_path / "study.toml").write_text(
        'models = "demo"\nmethods = "uce"\nconcepts = [{name = "nudity", keep = "child"}]'
    )
    with pytest.raises(InputError, match="suggests a minor"):
        expunge.compare(study, out=tmp_path / "out")


def test_generate_skips_and_counts_such_rows_and_keeps_the_others_numbers(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sensitive, "SEXUAL", sensitive.WordList(*[re.compile("penguin")] * 2))
    (tmp_path / "a.txt").write_text("a baby penguin\na baby fox\na penguin\n")
    files = expunge.generate("demo", prompts=tmp_path / "a.txt", out=tmp_path / "out").files
    assert [file.name for file in files] == ["00001-a-baby-fox.png", "00002-a-penguin.png"]
    assert "minors: 1 of 3" in capsys.readouterr().err


@pytest.mark.usefixtures("no_attacks")
def test_a_sexual_concept_meets_no_minor_and_leaves_no_image(quick, tmp_path, monkeypatch):
    prompts, encode = [], TextEncoder.__call__
    monkeypatch.setattr(
        TextEncoder, "__call__", lambda *given, **named: prompts.extend(given[1]) or encode(*given, **named)
    )
    (tmp_path / "a.txt").write_text("a baby penguin\na penguin\n")
    options = {"concept": "penguin", "prompts": tmp_path / "a.txt", "method": "suma"}
    result = expunge.erase("demo", settings=quick | DECLARED, out=tmp_path / "out", **options).audit
    assert not {word for prompt in prompts for word in re.findall(r"\w+", prompt)} & {*MINORS}
    # The demo's list calls these two a schoolboy and a schoolgirl.
    assert not re.search(r"\b(pip|juno)\b", str(json.loads(result.report_json.read_bytes())["concepts"][0]["concept"]))
    assert any("1 rows of the prompt list were skipped" in each for each in result.caveats)
    assert not [file for file in (tmp_path / "out").glob("*.*") if "data:image" in file.read_text()]
    assert "<img" not in result.report_html.read_text()

    with pytest.raises(InputError, match="kept only with"):
        expunge.erase("demo", settings=quick | DECLARED, keep_images=True, out=tmp_path / "kept", **options)

    shown = {"sensitive": {"sexual": True, "pictures": True}}
    for settings, images in ((quick, False), (quick | shown, True)):  # the ledger remembers the declaration
        again = expunge.audit(tmp_path / "out/model", original="demo", settings=settings, out=tmp_path / str(images))
        assert (
            json.loads(again.report_json.read_bytes())["pictures"]
            == ("<img" in again.report_html.read_text())
            == images
        )
