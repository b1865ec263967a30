"""Lists of prompts, as public benchmarks and spreadsheets write them: CSV, TSV, JSON Lines or one a line."""

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import InputError, first_line
from ..progress import say
from .sensitive import joined_word

MAX_PROMPTS, MAX_MEGABYTES = 100_000, 200
MAX_CHARACTERS = 2000  # of a prompt are kept, which is far more than a text encoder reads
MAX_LINES, MAX_LINE_CHARACTERS = 2_000_000, 1_000_000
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
    line: int = field(default=0, compare=False)  # in its file


def read_prompts(file: Path | tuple[str, ...]) -> list[Prompt]:
    """Blank rows are passed over. One that lacks only its prompt stays, so that images keep their rows' numbers."""
    if isinstance(file, tuple):
        if len(file) > MAX_PROMPTS:
            raise InputError(f"{len(file)} prompts are too many; the limit is {MAX_PROMPTS}")
        return [_prompt(number, {"prompt": text}) for number, text in enumerate(file, start=1)]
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
        prompts = list[Prompt]()
        for row in reader(file):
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


def without_minors(prompts: Sequence[Prompt], concept: Sequence[str] = (), sexual: bool = False) -> list[Prompt]:
    """Less the rows that join sexual content with minors, by themselves or with the names of their `concept`."""
    kept = [each for each in prompts if not joined_word([each.text, *concept], sexual)]
    if not kept:
        raise InputError("refused: every row of the prompt list joins sexual content with minors")
    if skipped := len(prompts) - len(kept):
        say(f"Prompts skipped, because they join sexual content with minors: {skipped} of {len(prompts)}")
    return kept


def _read_lines(file: Path) -> Iterator[str]:
    """One at a time, so that a file far past the limits is refused without being held in memory."""
    with file.open(encoding="utf-8-sig") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
            if "\0" in line:
                raise UnicodeError
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"line {number} is longer than the limit of {MAX_LINE_CHARACTERS} characters")
            if number > MAX_LINES:
                raise InputError(f"it has more than the limit of {MAX_LINES} lines")
            yield line


def _lines(file: Path) -> Iterator[Row]:
    return ((number, {"prompt": line}) for number, line in _numbered(file))


def _numbered(file: Path) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(_read_lines(file), start=1) if line.strip())


def _json_lines(file: Path) -> Iterator[Row]:
    for number, line in _numbered(file):
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {number} is not JSON") from error
        yield (
            number,
            {_plain(key): each for key, each in value.items()} if isinstance(value, dict) else {"prompt": value},
        )


def _table(file: Path) -> Iterator[Row]:
    """The delimiter is the one that sets a prompt column apart. A table with no header has only prompts."""
    for delimiter in ",;\t":
        rows = _cells(file, delimiter)
        try:
            header = list(map(_plain, next(rows, (0, ""))[1]))
        except InputError:  # quotes that do not end at this delimiter
            continue
        if name := next((name for name in PROMPT_COLUMNS if name in header), None):
            if header.count(name) > 1:
                raise InputError(f"it has two columns called {name}")
            break
    else:
        has_tabs = any("\t" in line for line in _read_lines(file))
        rows, header = _cells(file, "\t" if has_tabs else ","), []
    for number, cells in rows:
        if not header and len(cells) > 1:
            raise InputError(f"line {number} has several cells, and no header names a prompt column; if each line "
                             "is one prompt, name the file .txt")  # fmt: skip
        if header and (len(cells) < len(header) - _unnamed_at_end(header) or any(cells[len(header) :])):
            raise InputError(f"line {number} has {len(cells)} cells, where the header has {len(header)}")
        yield number, dict(zip(header or ["prompt"], cells, strict=False))


def _cells(file: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = _read_lines(file)
    first = re.sub(r'\A"?sep=."?\n', "\n", next(lines, ""))  # Excel's hint
    reader, number = csv.reader(chain([first], lines), delimiter=delimiter, strict=True, skipinitialspace=True), 1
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
    return Prompt(words, int(whole[1]) if whole else None, scale, number)
