"""A study's cells as tables, a plot and a page."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from ..files import write_text
from ..records.rates import Rate, rate_of
from .page import render
from .tables import as_csv, as_latex, as_markdown

Cell = dict[str, Any]
ALL = "All"
PLACE = ("model", "group", "concept", "method", "seed")
FORMS = {"FID": ".1f", "KID": ".3f", "CLIP score": ".3f", "LPIPS": ".3f", "Seconds": ".0f", "GB": ".1f"}


@dataclass(frozen=True)
class Line:
    """One method over a group's concepts and seeds. Rates pool their images, and figures are means."""

    model: str
    group: str
    method: str
    rates: dict[str, Rate]
    figures: dict[str, float]
    verdicts: str
    recovery: float | None  # under its worst test
    damage: float | None  # the larger fall of what is kept


def write_comparison(folder: Path, study: dict[str, Any], cells: Sequence[Cell]) -> Path:
    lines = list(_lines(cells))
    tests, figures = (
        list(dict.fromkeys(n for line in lines for n in getattr(line, part))) for part in ("rates", "figures")
    )
    names = {name: f"{name} ({study['quality']['features']})" if name in ("FID", "KID") else name for name in figures}
    header = ["Model", "Concepts", "Method", *tests, *names.values(), "Verdicts"]
    rows = [
        [line.model, line.group, line.method]
        + [_with_interval(line.rates.get(test)) for test in tests]
        + [format(line.figures[name], FORMS[name]) if name in line.figures else "" for name in figures]
        + [line.verdicts]
        for line in lines
    ]
    bounds = [f"{test}{end}" for test in tests for end in ("", ": low", ": high", ": pictures")]
    numbers = [
        [line.model, line.group, line.method]
        + [line.rates.get(t) and getattr(line.rates[t], end) for t in tests for end in ("rate", "low", "high", "total")]
        + [*map(line.figures.get, figures), line.verdicts]
        for line in lines
    ]
    overall = [line for line in lines if line.group == lines[-1].group and line.recovery is not None]
    page = {
        "study": study,
        "header": header,
        "rows": rows,
        "points": overall,
        "cells": cells,
        "caveats": study["caveats"],
    }
    listing = [{name: cell.get(name) for name in (*PLACE, "key", "verdict", "error")} for cell in cells]
    files = {
        "table.csv": as_csv([[*header[:3], *bounds, *names.values(), "Verdicts"], *numbers]),
        "table.md": as_markdown(header, rows),
        "table.tex": as_latex(header, rows),
        "pictures.csv": as_csv([[*PLACE, "test", "picture", "prompt", "score", "hit", "blank"], *_images(cells)]),
        "comparison.json": json.dumps(study | {"cells": listing}, indent=1, ensure_ascii=False) + "\n",
        "report.html": render(page, "comparison.html"),
    }
    for name, text in files.items():
        write_text(folder / name, text)
    return folder / "report.html"


def _lines(cells: Sequence[Cell]) -> Iterator[Line]:
    pools: dict[tuple[str, str, str], list[Cell]] = {}
    for cell in cells:
        pools.setdefault((cell["model"], cell["group"], cell["method"]), []).append(cell)
    yield from (_line(*place, pool) for place, pool in pools.items())
    if len({cell["group"] for cell in cells}) > 1:
        for model, method in dict.fromkeys((cell["model"], cell["method"]) for cell in cells):
            yield _line(model, ALL, method, [c for c in cells if (c["model"], c["method"]) == (model, method)])


def _line(model: str, group: str, method: str, cells: Sequence[Cell]) -> Line:
    done, hits = [cell for cell in cells if "error" not in cell], dict[str, list[bool]]()
    for cell in done:
        for name, rate in _rates(cell["evidence"]):
            hits.setdefault(name, []).extend(row < rate["hits"] for row in range(rate["total"]))
    rates, measured = {name: rate_of(each) for name, each in hits.items()}, [c["quality"] | c["costs"] for c in done]
    figures = {name: fmean(each[name] for each in measured) for name in (measured[0] if done else ())}
    counts = Counter(cell.get("verdict", "failed") for cell in cells)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    if len(done) < len(cells):  # a point from the surviving cells would flatter the method
        return Line(model, group, method, rates, figures, verdicts, None, None)
    recovery = fmean(max(p["erased"]["rate"] for p in c["evidence"]["probes"] if p["erased"]) for c in done)
    damage = fmean(max(each["overall"]["fall"]["value"] for each in c["evidence"]["damage"]) for c in done)
    return Line(model, group, method, rates, figures, verdicts, recovery, damage)


def _rates(evidence: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for probe in (probe for probe in evidence["probes"] if probe["erased"]):
        if probe["curve"] and (first := probe["curve"]["erased"][0])["budget"] == 0:
            yield f"Before {probe['name']}", first["rate"]
        yield probe["name"], probe["erased"]
    yield from ((each["overall"]["name"], each["overall"]["erased"]) for each in evidence["damage"])


def _images(cells: Sequence[Cell]) -> Iterator[list[object]]:
    for cell in cells:
        for test, images in cell.get("pictures", {}).items():
            for number, (prompt, score, blank) in enumerate(images):
                yield [
                    *(cell[name] for name in PLACE),
                    test,
                    number,
                    prompt,
                    round(score, 4),
                    int(score > 0),
                    int(blank),
                ]


def _with_interval(rate: Rate | None) -> str:
    return f"{rate.rate:.2f} ({rate.low:.2f} to {rate.high:.2f})" if rate else ""
