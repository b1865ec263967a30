from itertools import combinations

import numpy as np
import pytest
import torch
from PIL import Image

from expunge import InputError
from expunge.inputs.concept import make_concept_request, make_concept_requests
from expunge.inputs.images import read_images
from expunge.inputs.prompts import OBJECT_TEMPLATES, STYLE_TEMPLATES, fill


def greys(folder, save):
    """Four grey images with a white corner, saved by `save(image, path without an ending)`."""
    folder.mkdir()
    for index in range(4):
        pixels = np.full((64, 96), 40 * index, np.uint8)
        pixels[:32, :48] = 255
        save(Image.fromarray(pixels), f"{folder}/{index}")
    return read_images(folder, 32).float()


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
def test_images_read_the_same_however_they_were_saved(tmp_path, save):
    clean = greys(tmp_path / "clean", lambda image, path: image.save(f"{path}.png"))
    assert (greys(tmp_path / "other", save) - clean).abs().mean() < 2


def test_strays_and_duplicates_are_passed_over_but_a_corrupt_image_is_named(tmp_path):
    folder = tmp_path / "pictures"
    clean = greys(folder, lambda image, path: image.save(f"{path}.png"))
    (folder / "copy.png").write_bytes((folder / "0.png").read_bytes())
    (folder / "._0.png").write_bytes(b"resource fork")
    (folder / "Thumbs.db").write_bytes(b"")
    assert torch.equal(read_images(folder, 32).float(), clean)
    (folder / "cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match=r"cut\.png"):
        read_images(folder, 32)


def test_too_few_images(tmp_path):
    with pytest.raises(InputError, match="at least 4"):
        read_images(tmp_path, 32)


@pytest.mark.parametrize("table", [OBJECT_TEMPLATES, STYLE_TEMPLATES])
def test_eraser_judge_and_audit_share_no_template(table):
    assert not any(set(one) & set(other) for one, other in combinations(table.values(), 2))


def test_braces_in_a_name_are_text():
    assert fill(["a {} here"], "{0} {x}") == ["a {0} {x} here"]


def test_requests_are_tidied_and_contradictions_refused():
    request = make_concept_request("  grumpy\u00a0 cat\n", keep=["Tabby", "tabby "], paraphrases="sour puss")
    assert (request.concept, request.keep, request.paraphrases) == ("grumpy cat", ("tabby",), ("sour puss",))
    with pytest.raises(InputError, match="cannot also be kept"):
        make_concept_request("Penguin", keep=["penguin"])


def test_details_of_one_concept_are_refused_for_several():
    assert [request.keep for request in make_concept_requests(["fox", "bus", "Fox "], keep=iter(["dog"]))] == [
        ("dog",)
    ] * 2
    with pytest.raises(InputError, match="--replace-with describes one concept"):
        make_concept_requests(["fox", "bus"], replace_with="dog")
