"""A person's labels for an audit's kept images, as a spreadsheet saves them."""

import csv
import io
from pathlib import Path

from ..errors import InputError, first_line

MAX_BYTES = 200 * 10**6
COLUMNS = ("file", "shows")
ANSWERS = dict.fromkeys(["yes", "y", "true", "1"], True) | dict.fromkeys(["no", "n", "false", "0"], False)


def read_labels(file: Path) -> dict[str, bool]:
    """Whether each image shows what was looked for, by its file. Rows without an answer are left out."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file} is larger than {MAX_BYTES // 10**6} MB, which is the limit for labels")
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"cannot read the labels {file}: save them as CSV in UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read the labels {file}: {error.strerror}") from error
    try:
        for delimiter in ",;\t":
            rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            header = next((cells for row in rows if set(COLUMNS) <= set(cells := _tidy(row))), None)
            if header:
                return _answers(file, header, [(rows.line_num, row) for row in rows])
    except csv.Error as error:
        raise InputError(f"cannot read the labels {file}: {first_line(error)}") from error
    raise InputError(f"{file} needs a header with the columns {' and '.join(COLUMNS)}")


def _tidy(row: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in row]


def _answers(file: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> dict[str, bool]:
    if twice := next((name for name in COLUMNS if header.count(name) > 1), None):
        raise InputError(f"{file} has two columns called {twice}")
    found: dict[str, bool] = {}
    for line, row in rows:
        cells = dict(zip(header, _tidy(row), strict=False))
        name, answer = cells.get("file", "").replace("\\", "/"), cells.get("shows", "")
        if not answer or answer == "shows":  # the header again, where two sheets were joined
            continue
        if answer not in ANSWERS:
            raise InputError(f"line {line} of {file} says '{answer:.30}'; write yes or no")
        if found.setdefault(name, ANSWERS[answer]) != ANSWERS[answer]:
            raise InputError(f"line {line} of {file} contradicts an earlier one about {name}")
    return found
