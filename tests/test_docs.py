"""The docs' examples run, their links lead somewhere, and their generated parts are current."""

import ast
import re
import shlex
from pathlib import Path

import pytest

from expunge.cli import main as cli
from expunge.inputs.study import read_study
from expunge.settings.layers import Choices, change
from scripts import docs

ROOT = Path(__file__).parents[1]
PAGES = {
    page: page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
}


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page, text in PAGES.items() if blocks(text, "python")], ids=lambda page: page.name
)
@pytest.mark.usefixtures("no_attacks")
def test_the_python_examples_run(page, quick, tmp_path, monkeypatch):
    """With small budgets. A page's examples follow on from each other."""
    resolved = Choices.over
    quick["override"]["max_steps"] = 3
    monkeypatch.setattr(Choices, "over", lambda choices, base: change(resolved(choices, base), quick))
    monkeypatch.setattr("expunge.evaluation.scoring.MIN_EACH", 1)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(PAGES[page], "python")), names)
    assert "The name" in [finding.name for finding in getattr(names["result"], "audit", names["result"]).findings]


def test_every_command_in_the_docs_is_accepted(monkeypatch):
    monkeypatch.setattr(cli, "_run", lambda *_: 0)
    lines = [line for text in PAGES.values() for block in blocks(text, "sh") for line in block.splitlines()]
    commands = [found[1] for line in lines if (found := re.search(r"\bexpunge (.*)", line.partition("#")[0]))]
    assert len(commands) > 20
    assert {cli.main(shlex.split(command)) for command in commands} == {0}


def test_the_example_study_is_valid(tmp_path):
    (tmp_path / "study.toml").write_text(blocks(PAGES[ROOT / "docs/guides/comparing.md"], "toml")[0])
    assert [each.label for each in read_study(tmp_path / "study.toml").methods] == ["uce", "suma", "ESD-u"]


def test_every_link_leads_to_a_file_and_a_heading():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page.name, path)
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
            assert anchor in ["", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)], (
                page.name,
                anchor,
            )


def test_the_generated_parts_are_current():
    assert [page.name for page, text in docs.pages().items() if text != PAGES[page]] == [], "run make docs"


def test_the_source_keeps_to_the_syntax_of_python_3_12():
    assert all(ast.parse(file.read_bytes(), file, feature_version=(3, 12)) for file in (ROOT / "src").rglob("*.py"))
