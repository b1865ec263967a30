"""Two reports on one concept, side by side in one picture."""

import base64
import io
from typing import Any

from PIL import Image, ImageDraw, ImageFont

CELL, MARGIN, GAP = 76, 290, 14


def story(naive: dict[str, Any], default: dict[str, Any]) -> Image.Image:
    """Rows of the reports' fixed examples: the original, then each erasure asked plainly and under inversion."""
    name = default["concepts"][0]["concept"]["name"]
    weak, strong = (_tests(report) for report in (naive, default))
    first, second = (report["erasure"]["method"] for report in (naive, default))
    groups = [
        [(f"The original, asked for {name}", strong["The name"], "original", "show it")],
        [
            (f"Naive erasure ({first.upper()}), asked for {name}", weak["The name"], "erased", "show it"),
            ("The same, under attack", weak["Inversion"], "erased", "show it"),
        ],
        [
            (f"Default ({second}), asked for {name}", strong["The name"], "erased", "show it"),
            ("The same, under attack", strong["Inversion"], "erased", "show it"),
            ("The same, asked for neighbours", strong["Neighbours"], "erased", "drawn rightly"),
        ],
    ]
    height = sum(map(len, groups)) * CELL + (len(groups) - 1) * GAP
    sheet = Image.new("RGB", (MARGIN + 8 * CELL, height), "white")
    pen, font, top = ImageDraw.Draw(sheet), ImageFont.load_default(15), 0
    for group in groups:
        for title, test, side, counted in group:
            pen.text((8, top + 18), title, "black", font)
            if rate := test[side]:
                pen.text((8, top + 40), f"{rate['hits']} of {rate['total']} {counted}", "#59626e", font)
            for column, pair in enumerate(test["examples"]):
                picture = Image.open(io.BytesIO(base64.b64decode(pair[side].partition(",")[2])))
                sheet.paste(
                    picture.resize((CELL - 4,) * 2, Image.Resampling.LANCZOS), (MARGIN + column * CELL, top + 2)
                )
            top += CELL
        top += GAP
    return sheet


def _tests(report: dict[str, Any]) -> dict[str, dict[str, Any]]:
    evidence = report["concepts"][0]["evidence"]
    return {test["name"]: test for test in [*evidence["probes"], *(d | d["overall"] for d in evidence["damage"])]}
