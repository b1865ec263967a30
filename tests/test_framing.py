import random

import numpy as np
import pytest
from PIL import Image, ImageDraw

from expunge import InputError
from expunge.inputs.framing import FILLED, read_object
from expunge.inputs.images import on_white
from expunge.inputs.task import STOCK

CAT = STOCK / "cat.png"


def test_any_object_is_centred_and_fills_the_same_share(tmp_path):
    chance = random.Random(0)
    for _ in range(20):
        width, height, left, top = (chance.randint(30, 200) for _ in range(4))
        image = Image.new("RGBA", (left + width + 9, top + height + 70), chance.choice(["white", (9, 99, 9, 0)]))
        ImageDraw.Draw(image).rectangle((left, top, left + width - 1, top + height - 1), "blue")
        image.save(tmp_path / "a.png")
        rows, columns = np.nonzero(read_object(tmp_path / "a.png", 256)[0].numpy() < 128)
        assert max(np.ptp(rows), np.ptp(columns)) + 1 == pytest.approx(256 * FILLED, abs=4)
        assert (rows.mean(), columns.mean()) == pytest.approx((127.5, 127.5), abs=4)


@pytest.mark.parametrize("form", ["jpeg", "cmyk", "palette", "turned", "tight", "webp", "faint haze", "clear corner"])
def test_the_ways_of_saving_a_image_give_the_same_input(form, tmp_path):
    cat, file = Image.open(CAT), tmp_path / "cat"
    if form in ("jpeg", "cmyk"):
        on_white(cat).convert("RGB" if form == "jpeg" else "CMYK").save(file, "JPEG", quality=85)
    elif form == "turned":
        exif = Image.Exif()
        exif[0x0112] = 6
        cat.rotate(90).save(file, "PNG", exif=exif)
    elif form == "faint haze":
        Image.alpha_composite(Image.new("RGBA", cat.size, (0, 0, 0, 3)), cat).save(file, "PNG")
    elif form == "clear corner":  # as a screenshot of a window with round corners has
        (shot := on_white(cat).convert("RGBA")).putpixel((0, 0), (0, 0, 0, 0))
        shot.save(file, "PNG")
    else:
        {"palette": cat.quantize(), "tight": cat.crop(cat.getbbox()), "webp": cat}[form].save(
            file, "WEBP" if form == "webp" else "PNG"
        )
    assert (read_object(file, 32).float() - read_object(CAT, 32)).abs().mean() < 8


@pytest.mark.parametrize(
    ("background", "box", "message"),
    [
        ("white", None, "is empty"),
        ("black", None, "is empty"),
        ((0, 0, 0, 0), None, "is empty"),
        ("green", (20, 20, 40, 40), "has a background"),
        ("white", (20, 20, 22, 22), "only 3 pixels across"),
    ],
)
def test_a_image_with_no_clear_object_is_refused(background, box, message, tmp_path):
    image = Image.new("RGBA", (64, 64), background)
    if box:
        ImageDraw.Draw(image).rectangle(box, "red")
    image.save(tmp_path / "a.png")
    with pytest.raises(InputError, match=message):
        read_object(tmp_path / "a.png", 32)
