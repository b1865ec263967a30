"""Prompt lists and request files."""

import csv
import json
import random

import pytest
from PIL import Image

import expunge
from expunge import InputError
from expunge.inputs import prompt_lists
from expunge.inputs.prompt_lists import Prompt, read_prompts
from expunge.inputs.request_file import read_request

ROWS = [Prompt('a "fox", red; café', 2**40 + 1, 7.5), Prompt("", 3, 9.0), Prompt("=a bus <b>", None, None)]


def written(tmp_path, name, text):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


TABLES = {
    "a.csv": f',case,prompt,evaluation_seed,evaluation_guidance\n0,1,"a ""fox"",\nred; café",{2**40 + 1},7.5\n'
    "1,2,,3.0,9\n2,3,=a bus <b>,,\n",
    "a.CSV": f'\ufeffsep=;\r\n Text ;SD Seed;sd_guidance_scale;\r\n"a ""fox"", red; café";{2**40 + 1};7,5;\r\n'
    ";3;9;\r\n=a bus <b>;-1;\r\n;;;\r\n",
    "a.tsv": f'seed\tguidance\tprompt\r{2**40 + 1}\t7.5\ta "fox", red; café\r3\t9\t\r\r\t\t=a bus <b>',
    "a.jsonl": "\n\n".join(json.dumps({"Prompt": r.text, "seed": r.seed, "guidance": r.guidance}) for r in ROWS),
}


@pytest.mark.parametrize(("name", "text"), TABLES.items(), ids=list(TABLES))
def test_each_way_of_saving_a_table_gives_the_same_prompts(tmp_path, name, text):
    assert read_prompts(written(tmp_path, name, text)) == ROWS


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.txt", "\ufeffa fox, red \r\n\r\nbus"), ("a.csv", '"a fox, red"\nbus\n'), ("a.jsonl", '"a fox, red"\n"bus"')],
)
def test_a_list_needs_no_header(tmp_path, name, text):
    assert read_prompts(written(tmp_path, name, text)) == [Prompt("a fox, red"), Prompt("bus")]


def test_any_prompt_survives_a_spreadsheets_quoting(tmp_path):
    chance = random.Random(0)
    for delimiter in ",;\t":
        texts = ["a" + "".join(chance.choices("ab é,;\t\"'\n#\\", k=12)) for _ in range(200)]
        with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream, delimiter=delimiter).writerows([("seed", "prompt"), *enumerate(texts)])
        assert read_prompts(tmp_path / "a.csv") == [Prompt(" ".join(t.split()), row) for row, t in enumerate(texts)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'prompt,seed\n"two\nlines",1\na fox, red,2\n', "line 4 has 3 cells, where the header has 2"),
        ("a.csv", "prompt,seed\nbus\n", "line 2 has 1 cells"),
        ("a.csv", 'prompt,seed\nbus,1\n"a fox,2\nrose,3\n', "line 3 has a quote"),
        ("a.csv", "bus\na fox, red\n", "line 2 has several cells"),
        ("a.csv", "prompt,seed\nbus,1.1E+12\n", "line 2 has the seed '1.1E"),
        ("a.csv", "prompt,guidance\nbus,nan\n", "line 2 has the guidance"),
        ("a.csv", "prompt,Prompt\nbus,fox\n", "two columns"),
        ("a.csv", "prompt\n", "no prompts"),
        ("a.jsonl", '{"prompt": "bus"}\n{"prompt": "fox', "line 2 is not JSON"),
        ("a.jsonl", '{"words": "bus"}', "line 1 has no text"),
        ("a.txt", "café".encode("cp1252"), "UTF-8"),
        ("a.txt", "bus".encode("utf-16-le"), "UTF-8"),
        ("a.txt", "bus\n" * 4, "limit of 3"),
        ("a.xlsx", "PK", "ends in"),
    ],
)
def test_a_fault_in_a_list_is_named(tmp_path, name, text, message, monkeypatch):
    monkeypatch.setattr(prompt_lists, "MAX_PROMPTS", 3)
    with pytest.raises(InputError, match=message):
        read_prompts(written(tmp_path, name, text))


def test_generate_follows_each_rows_seed_and_guidance_and_counts_what_is_cut(tmp_path, capsys):
    text = f"prompt,seed,guidance\na fox,5,6\na fox,5,\n{'a very red fox ' * 20},,\n,1,\n"
    files = expunge.generate("demo", prompts=written(tmp_path, "a.csv", text), out=tmp_path / "list").files
    assert "22 tokens: 1 of 4" in capsys.readouterr().err
    alone = expunge.generate(
        "demo", prompt="a fox", seed=5, settings={"sampling": {"guidance": 6}}, out=tmp_path / "one"
    )
    images = [Image.open(file).tobytes() for file in (*files, *alone.files)]
    gaps = [max(abs(a - b) for a, b in zip(each, images[4], strict=True)) for each in images[:2]]
    assert gaps[0] <= 1 < gaps[1]


def test_a_request_file_gives_each_concept_its_own_details(tmp_path):
    text = """\ufeffticket = 1234\r\nkeep = "swan"\r\n
[[concepts]]\nname = " Zoë's <b>/mascot "\naliases = ["tux"]\npictures = "my pictures"
replacement = "duck"\nkeep = ["owl"]
[[concepts]]\nname = "neon"\nkind = "style"\nreplace-with = "sepia"\n"""
    ticket, (first, second) = read_request(written(tmp_path, "takedown.toml", text))
    assert (ticket, first.concept, first.paraphrases, first.keep) == (
        "1234",
        "Zoë's <b>/mascot",
        ("tux",),
        ("owl", "swan"),
    )
    assert (first.images, second.replace_with, second.kind) == (tmp_path / "my pictures", "sepia", "style")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[concepts]]\nname = "a"\nalias = "b"', "did you mean aliases"),
        ('concepts = ["fox", "Fox"]', "twice"),
        ('concepts = "fox"\nkeep = ["fox"]', "names the concept"),
        ('ticket = "A-1"', "concepts is missing"),
        ("concepts = []", "1 to 20"),
        ('[[concepts]]\nname = "a"\npictures = "C:\\Users\\me"', "single quotes"),
        ('[[concepts]]\nname = "a"\nimages = "b"\npictures = "c"', "repeats"),
    ],
)
def test_a_fault_in_a_request_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_request(written(tmp_path, "takedown.toml", text))
