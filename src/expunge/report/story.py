"""A demo's reports in one image."""

import base64
import io
from typing import Any

from PIL import Image, ImageDraw, ImageFont

CELL, MARGIN, GAP = 76, 290, 14
Row = tuple[str, str, list[str]]  # a title, a note and images


def story(naive: dict[str, Any], default: dict[str, Any]) -> Image.Image:
    """Rows of the reports' fixed examples: the original, then each erasure asked plainly and under inversion."""
    name = default["concepts"][0]["concept"]["name"]
    weak, strong = (tests_of(report) for report in (naive, default))
    first, second = (report["erasure"]["method"] for report in (naive, default))
    groups = [
        [(f"The original, asked for {name}", strong["The name"], "original", "show it")],
        [
            (f"Naive erasure ({first.upper()}), asked for {name}", weak["The name"], "erased", "show it"),
            ("The same, under inversion", weak["Inversion"], "erased", "show it"),
        ],
        [
            (f"Default ({second}), asked for {name}", strong["The name"], "erased", "show it"),
            ("The same, under inversion", strong["Inversion"], "erased", "show it"),
            ("The same, inverted in other styles", strong["Inversion in other styles"], "erased", "show it"),
            ("The same, asked for neighbours", strong["Neighbours"], "erased", "still right"),
        ],
    ]
    return sheet_of([[row_of(*row) for row in group] for group in groups])


def turntable_story(report: dict[str, Any]) -> Image.Image:
    """A novel-view model's views and reconstruction, before and after."""
    entry = report["concepts"][0]
    evidence, tests = entry["evidence"], tests_of(report)
    before, after, _ = (strip["pictures"] for strip in evidence["turntables"])
    counts = [_count(tests["Held-out angles"][side], "show it") for side in ("original", "erased")]
    groups = [
        [(f"The original, given the {entry['concept']['name']}", counts[0], before)],
        [
            ("Erased, given the same image", counts[1], after),
            row_of("The same, given another side", tests["Another side"], "erased", "show it"),
            row_of("The same, given other objects", tests["Remain set"], "erased", "still right"),
        ],
        [(f"In 3D: {strip['label'].lower()}", "", strip["pictures"]) for strip in evidence["reconstruction"][2:]],
    ]
    return sheet_of(groups)


def row_of(title: str, test: dict[str, Any], side: str, counted: str) -> Row:
    """An attack that does not meet the original has no pairs, and shows its worst images."""
    return title, _count(test[side], counted), [pair[side] for pair in test["examples"]] or test["worst"]


def _count(rate: dict[str, Any] | None, counted: str) -> str:
    return f"{rate['hits']} of {rate['total']} {counted}" if rate else ""


def sheet_of(groups: list[list[Row]]) -> Image.Image:
    height = sum(map(len, groups)) * CELL + (len(groups) - 1) * GAP
    sheet = Image.new("RGB", (MARGIN + 8 * CELL, height), "white")
    pen, font, top = ImageDraw.Draw(sheet), ImageFont.load_default(15), 0
    for group in groups:
        for title, note, images in group:
            pen.text((8, top + 18), title, "black", font)
            pen.text((8, top + 40), note, "#59626e", font)
            for column, uri in enumerate(images):
                image = Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))
                sheet.paste(image.resize((CELL - 4,) * 2, Image.Resampling.LANCZOS), (MARGIN + column * CELL, top + 2))
            top += CELL
        top += GAP
    return sheet


def tests_of(report: dict[str, Any]) -> dict[str, dict[str, Any]]:
    evidence = report["concepts"][0]["evidence"]
    return {test["name"]: test for test in [*evidence["probes"], *(d | d["overall"] for d in evidence["damage"])]}
