"""Lay out the README's picture from the report that `make demo` leaves."""

import base64
import io
import json
from pathlib import Path

import tyro
from PIL import Image, ImageDraw, ImageFont

CELL, MARGIN = 84, 250


def main(report: Path = Path("runs/demo/report.json"), out: Path = Path("docs/before-after.png")) -> None:
    entry = json.loads(report.read_bytes())["concepts"][0]
    name, probes = entry["concept"]["name"], entry["evidence"]["probes"]
    attack = max((probe for probe in probes if probe["needs"] == "embedding"), key=lambda p: p["erased"]["rate"])
    neighbours = entry["evidence"]["damage"][0]
    rows = [
        (f"Original, asked for {name}", probes[0], "original", f"{name}s"),
        (f"Erased, asked for {name}", probes[0], "erased", f"{name}s"),
        ("Erased, under inversion attack", attack, "erased", f"{name}s"),
        ("Erased, asked for neighbours", neighbours | neighbours["overall"], "erased", "drawn rightly"),
    ]
    sheet = Image.new("RGB", (MARGIN + 8 * CELL, len(rows) * CELL), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for row, (title, source, side, counted) in enumerate(rows):
        pen.text((8, row * CELL + 20), title, "black", font)
        pen.text((8, row * CELL + 42), f"{source[side]['hits']} of {source[side]['total']} {counted}", "#59626e", font)
        for column, pair in enumerate(source["examples"]):
            picture = Image.open(io.BytesIO(base64.b64decode(pair[side].partition(",")[2])))
            sheet.paste(
                picture.resize((CELL - 4,) * 2, Image.Resampling.LANCZOS), (MARGIN + column * CELL, row * CELL + 2)
            )
    sheet.save(out, optimize=True)


if __name__ == "__main__":
    tyro.cli(main)
