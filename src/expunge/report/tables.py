"""A table of text, as CSV, Markdown and LaTeX. Users' words stay words in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """With a byte-order mark, without which Excel misreads accents."""
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows([_inert(cell) for cell in row] for row in rows)
    return "\ufeff" + stream.getvalue()


def as_markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", _one_line(cell)) for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_latex(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"[\\~^<>|\[\]*&%$#_{}]", lambda sign: LATEX.get(sign[0], f"\\{sign[0]}"), _one_line(cell))

    first, *rest = (" & ".join(map(escaped, row)) + " \\\\\n" for row in (header, *rows))
    opening = "\\begin{tabular}{" + "l" * len(header) + "}\n"
    return "\\hline\n".join([opening, first, "".join(rest), "\\end{tabular}\n"])


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _one_line(text: str) -> str:
    return " ".join(text.split())
