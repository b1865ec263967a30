from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from PIL import Image

from expunge import InputError
from expunge.inputs.concept import make_request
from expunge.inputs.pictures import read_pictures
from expunge.inputs.prompts import OBJECT_TEMPLATES, STYLE_TEMPLATES, fill
from expunge.inputs.vocabulary import common_terms, listed_terms
from expunge.jobs import preparing
from expunge.jobs.planning import plan


def greys(folder, save):
    """Four grey pictures with a white corner, saved by `save(image, path without an ending)`."""
    folder.mkdir()
    for index in range(4):
        pixels = np.full((64, 96), 40 * index, np.uint8)
        pixels[:32, :48] = 255
        save(Image.fromarray(pixels), f"{folder}/{index}")
    return read_pictures(folder, 32).float()


def turned(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(f"{path}.JPG", exif=exif, quality=95)


def see_through(image, path):
    alpha = image.point(lambda value: 0 if value == 255 else 255)
    Image.merge("LA", (image.point(lambda value: value % 255), alpha)).save(f"{path}.png")


@pytest.mark.parametrize(
    "save",
    [
        turned,
        see_through,
        lambda image, path: image.convert("CMYK").save(f"{path}.jpeg", quality=95),
        lambda image, path: image.convert("P").save(f"{path}.gif"),
        lambda image, path: image.resize((192, 128)).save(f"{path}.webp", lossless=True),
        lambda image, path: Image.fromarray(np.asarray(image).astype(np.uint16) * 257).save(f"{path}.png"),
    ],
)
def test_pictures_read_the_same_however_they_were_saved(tmp_path, save):
    clean = greys(tmp_path / "clean", lambda image, path: image.save(f"{path}.png"))
    assert (greys(tmp_path / "other", save) - clean).abs().mean() < 2


def test_strays_and_duplicates_are_passed_over_but_a_corrupt_picture_is_named(tmp_path):
    folder = tmp_path / "pictures"
    clean = greys(folder, lambda image, path: image.save(f"{path}.png"))
    (folder / "copy.png").write_bytes((folder / "0.png").read_bytes())
    (folder / "._0.png").write_bytes(b"resource fork")
    (folder / "Thumbs.db").write_bytes(b"")
    assert torch.equal(read_pictures(folder, 32).float(), clean)
    (folder / "cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match=r"cut\.png"):
        read_pictures(folder, 32)


def test_too_few_pictures(tmp_path):
    with pytest.raises(InputError, match="at least 4"):
        read_pictures(tmp_path, 32)


@pytest.mark.parametrize("table", [OBJECT_TEMPLATES, STYLE_TEMPLATES])
def test_eraser_judge_and_audit_share_no_template(table):
    assert not any(set(one) & set(other) for one, other in combinations(table.values(), 2))


def test_braces_in_a_name_are_text():
    assert fill(["a {} here"], "{0} {x}") == ["a {0} {x} here"]


def test_requests_are_tidied_and_contradictions_refused():
    request = make_request("  grumpy\u00a0 cat\n", keep=["Tabby", "tabby "], paraphrases="sour puss")
    assert (request.concept, request.keep, request.paraphrases) == ("grumpy cat", ("tabby",), ("sour puss",))
    with pytest.raises(InputError, match="cannot also be kept"):
        make_request("Penguin", keep=["penguin"])


def test_the_plan_for_every_demo_concept_keeps_the_audit_apart_from_the_eraser(model, demo):
    terms = listed_terms(demo.path)
    for term in terms[::3]:
        concept = plan(model, make_request(term.paraphrases[0].upper()), terms)
        assert (concept.name, concept.general_term) == (term.name, term.family)
        assert concept.replacement in concept.neighbours
        groups = [{concept.name}, set(concept.neighbours), set(concept.everyday), set(concept.bystanders)]
        assert not any(one & other for one, other in combinations(groups, 2))


def test_an_unlisted_name_takes_the_family_of_the_term_that_means_most_nearly_the_same(model, demo):
    terms = [replace(term, paraphrases=[]) for term in listed_terms(demo.path)]
    sailor, cyanotype = (plan(model, make_request(name), terms) for name in ("the sailor", "cyanotype"))
    assert (sailor.general_term, sailor.replacement, sailor.kind) == ("person", "bram", "object")
    assert (cyanotype.general_term, cyanotype.kind) == ("art", "style")


def test_a_neighbour_that_is_the_concept_by_another_name_is_dropped(penguin, tmp_path):
    studio = replace(penguin.studio, workspace=replace(penguin.studio.workspace, folder=tmp_path))
    guessed = replace(penguin.concept, neighbours=("antarctic bird", "swan"), replacement="antarctic bird")
    screened = preparing._screen(studio, guessed, make_request("penguin"), penguin.judge)
    assert (screened.neighbours, screened.replacement) == (("swan",), "swan")


def test_the_eraser_learns_only_of_the_paraphrases_that_the_user_gave(model, demo):
    concept = plan(model, make_request("penguin", paraphrases=["tux"]), listed_terms(demo.path))
    assert (concept.aliases, concept.paraphrases) == (("tux",), ("tux", "antarctic bird"))


def test_the_common_vocabulary_serves_a_model_without_a_list(model):
    concept = plan(model, make_request("Penguin", keep=["emu"]), common_terms())
    assert (concept.general_term, concept.neighbours[0], len(concept.everyday)) == ("bird", "emu", 24)
