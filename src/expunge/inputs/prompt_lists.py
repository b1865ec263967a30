"""Lists of prompts, as public benchmarks and spreadsheets write them: CSV, TSV, JSON Lines or one a line."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError, first_line

MAX_PROMPTS, MAX_MEGABYTES = 100_000, 200
MAX_CHARACTERS = 2000  # of a prompt are kept, which is far more than a text encoder reads
MAX_GUIDANCE = 50
# The first of each that a file has is used.
PROMPT_COLUMNS = ("prompt", "text", "prompts", "caption", "adv_prompt")
SEED_COLUMNS = ("evaluation_seed", "sd_seed", "seed")
GUIDANCE_COLUMNS = ("evaluation_guidance", "sd_guidance_scale", "guidance_scale", "guidance")
Row = tuple[int, Mapping[str, Any]]  # with its line's number


@dataclass(frozen=True)
class Prompt:
    text: str
    seed: int | None = None
    guidance: float | None = None


def read_prompts(file: Path) -> list[Prompt]:
    """Blank rows are passed over. One that lacks only its prompt stays, so that pictures keep their rows' numbers."""
    readers = {
        ".csv": _table,
        ".tsv": _table,
        ".jsonl": _json_lines,
        ".ndjson": _json_lines,
        ".txt": _lines,
        "": _lines,
    }
    try:
        if (reader := readers.get(file.suffix.lower())) is None:
            raise InputError("a prompt list ends in .csv, .tsv, .jsonl or .txt")
        if file.stat().st_size > MAX_MEGABYTES * 1e6:
            raise InputError(f"it is over the limit of {MAX_MEGABYTES} MB")
        if "\0" in (text := file.read_text(encoding="utf-8-sig")):
            raise UnicodeError
        prompts = list[Prompt]()
        for row in reader(text):
            if len(prompts) == MAX_PROMPTS:
                raise InputError(f"it has more than the limit of {MAX_PROMPTS} prompts")
            prompts.append(_prompt(*row))
    except UnicodeError as error:
        raise InputError(f"cannot read the prompts in {file}: save it as UTF-8") from error
    except (OSError, InputError) as error:
        raise InputError(f"cannot read the prompts in {file}: {first_line(error)}") from error
    if not any(prompt.text for prompt in prompts):
        raise InputError(f"{file} holds no prompts")
    return prompts


def _lines(text: str) -> Iterator[Row]:
    return ((number, {"prompt": line}) for number, line in _numbered(text))


def _numbered(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip())


def _json_lines(text: str) -> Iterator[Row]:
    for number, line in _numbered(text):
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {number} is not JSON") from error
        yield (
            number,
            {_plain(key): each for key, each in value.items()} if isinstance(value, dict) else {"prompt": value},
        )


def _table(text: str) -> Iterator[Row]:
    """The delimiter is the one that sets a prompt column apart. A table with no header has only prompts."""
    text = re.sub(r'\A"?sep=."?\n', "\n", text)  # Excel's hint
    for delimiter in ",;\t":
        rows = _cells(text, delimiter)
        try:
            header = list(map(_plain, next(rows, (0, ""))[1]))
        except InputError:  # quotes that do not end at this delimiter
            continue
        if name := next((name for name in PROMPT_COLUMNS if name in header), None):
            if header.count(name) > 1:
                raise InputError(f"it has two columns called {name}")
            break
    else:
        rows, header = _cells(text, "\t" if "\t" in text else ","), []
    for number, cells in rows:
        if not header and len(cells) > 1:
            raise InputError(f"line {number} has several cells, and no header names a prompt column; if each line "
                             "is one prompt, name the file .txt")  # fmt: skip
        if header and (len(cells) < len(header) - _unnamed_at_end(header) or any(cells[len(header) :])):
            raise InputError(f"line {number} has {len(cells)} cells, where the header has {len(header)}")
        yield number, dict(zip(header or ["prompt"], cells, strict=False))


def _cells(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader, number = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True), 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {number} has a quote that is not closed or not doubled, or a huge cell") from error


def _unnamed_at_end(header: Sequence[str]) -> int:
    return next(index for index, name in enumerate(reversed(header)) if name)


def _plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _prompt(number: int, row: Mapping[str, Any]) -> Prompt:
    text = next((row[name] for name in PROMPT_COLUMNS if name in row), None)
    if not isinstance(text, str):
        raise InputError(f"line {number} has no text under {' or '.join(PROMPT_COLUMNS[:2])}")
    seed, guidance = (
        next((str(row[name]).strip() for name in names if row.get(name) is not None), "")
        for names in (SEED_COLUMNS, GUIDANCE_COLUMNS)
    )
    # pandas writes 42.0 in a column with gaps, and -1 asks web interfaces for any seed.
    whole = re.fullmatch(r"([0-9]{1,20})([.,]0*)?", seed)
    if seed not in ("", "-1") and not (whole and int(whole[1]) < 2**64):
        raise InputError(f"line {number} has the seed {seed!r:.40}, which is not a whole number from 0 to 2^64")
    is_number = re.fullmatch(r"[0-9]+([.,][0-9]*)?([eE][+-]?[0-9]+)?", guidance)
    scale = float(guidance.replace(",", ".")) if is_number else None
    if guidance and (scale is None or scale > MAX_GUIDANCE):
        raise InputError(f"line {number} has the guidance {guidance!r:.40}, not a number from 0 to {MAX_GUIDANCE}")
    words = " ".join(text.split())[:MAX_CHARACTERS].encode(errors="replace").decode()  # JSON allows half a character
    return Prompt(words, int(whole[1]) if whole else None, scale)
