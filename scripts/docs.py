"""`make docs`: fills the generated parts of the docs, from the settings, the commands and the benchmarks' output."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from math import inf
from pathlib import Path
from typing import Literal, get_args, get_origin

from tyro._docstrings import get_field_docstring

from expunge.cli.commands import COMMANDS
from expunge.settings.layers import defaults
from expunge.settings.schema import Settings
from expunge.settings.strength import ENOUGH_FOR_A_PASS

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    makers = {"commands": commands, "settings": settings}

    def filled(block: re.Match[str]) -> str:
        content = makers[block[2]]() if block[2] in makers else result(block[2])
        return block[1] + "\n\n".join(content) + "\n" + block[3]

    return {page: BLOCK.sub(filled, page.read_text(encoding="utf-8")) for page in (ROOT / "docs").rglob("*.md")}


def commands() -> Iterator[str]:
    sections = [each.name for each in fields(Settings)]
    for name, command in COMMANDS.items():
        yield f"## {name}\n\n{command.__doc__}"
        flags = [each for each in fields(command) if each.name not in sections]
        yield table(["Argument", "Meaning", "Default"], sorted(map(_flag, [command] * len(flags), flags), key=_is_flag))
        if taken := [f"`{each.name}`" for each in fields(command) if each.name in sections]:
            yield f"It takes the [settings](settings.md) of {', '.join(taken)}."


def settings() -> Iterator[str]:
    others = {"SDXL": asdict(defaults(None, "sdxl")), "Zero123": asdict(defaults(None, "zero123"))}
    for name, section in vars(Settings()).items():
        rows = []
        for declared in fields(section):
            key, value = declared.name, getattr(section, declared.name)
            differing = [f"{own[name][key]} for {family}" for family, own in others.items() if own[name][key] != value]
            low, high = declared.metadata["low"], declared.metadata["high"]
            allowed = ", ".join(get_args(declared.type)) if low is None else f"{low:g} to {high:g}"
            meaning = declared.metadata["help"] + _floor(name, key)
            rows.append([f"`{key}`", meaning, "; ".join([str(value), *differing]), allowed])
        yield f"## {name}"
        yield table(["Setting", "Meaning", "Default", "Allowed"], rows)


def result(name: str) -> Iterator[str]:
    stored = json.loads((ROOT / f"benchmarks/results/{name}.json").read_bytes())
    yield table(stored["header"], stored["rows"])
    yield f"Measured by `{stored['command']}` on {stored['machine']}, with {stored['versions']}."


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(_cell, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.{3 if abs(value) <= 1 else 1}f}"
    return " ".join(str(value).split()).replace("|", r"\|")


def _flag(command: type, declared) -> list[str]:
    markers = get_args(declared.type)[1:]
    conf = next((each for each in reversed(markers) if hasattr(each, "metavar")), None)
    name = getattr(conf, "name", None) or declared.name
    metavar = getattr(conf, "metavar", None) or _values(declared.type)
    typed = metavar if "Positional" in repr(markers) else f"--{name.replace('_', '-')} {metavar}".strip()
    meaning = getattr(conf, "help", None) or get_field_docstring(command, declared.name, ())
    shown = isinstance(declared.default, str | int | float) and not isinstance(declared.default, bool)
    return [f"`{typed}`", meaning, str(declared.default) if shown else ""]


def _values(kind: object) -> str:
    if get_origin(kind) is Literal:
        return "{" + ",".join(get_args(kind)) + "}"
    return kind.__name__.upper() if kind in (int, float, str) else ""


def _is_flag(row: list[str]) -> bool:
    return row[0].startswith("`--")


def _floor(section: str, key: str) -> str:
    if (section, key) not in ENOUGH_FOR_A_PASS:
        return ""
    low, high = ENOUGH_FOR_A_PASS[section, key]
    return f" A pass needs at least {low}." if high == inf else f" A pass needs {low} to {high}."


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
