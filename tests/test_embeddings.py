import os

import pytest
import torch
from safetensors.torch import save_file

from expunge import InputError
from expunge.inputs.embeddings import read_embeddings

TOKEN = torch.arange(16.0).view(2, 8)


def saved(path, content):
    path.parent.mkdir(exist_ok=True)
    (save_file if path.suffix.lower() == ".safetensors" else torch.save)(content, path)
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("learned_embeds.bin", {"<word>": TOKEN}),
        ("learned_embeds.safetensors", {"<word>": TOKEN.half()}),
        ("é word.SAFETENSORS", {"emb_params": TOKEN.bfloat16()}),
        ("xl.safetensors", {"clip_g": TOKEN[:, 3:].contiguous(), "clip_l": TOKEN[:, :3].contiguous()}),
        ("word.pt", {"string_to_token": {"*": 265}, "string_to_param": {"*": torch.nn.Parameter(TOKEN)}, "step": None}),
        (
            "embeddings.pt",
            {"string_to_token": {"*": torch.tensor(265)}, "string_to_param": torch.nn.ParameterDict({"*": TOKEN})},
        ),
    ],
)
def test_each_tools_file_gives_the_same_token(tmp_path, name, content):
    assert torch.equal(read_embeddings([saved(tmp_path / name, content)], 8, 4)[name], TOKEN)


def test_files_of_one_name_stay_apart(tmp_path):
    files = [saved(tmp_path / str(row) / "learned_embeds.bin", {"<word>": TOKEN[row]}) for row in range(2)]
    assert torch.equal(torch.cat(list(read_embeddings(files, 8, 4).values())), TOKEN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"a": TOKEN.T.contiguous()}, "another model"),
        ({"a": TOKEN.repeat(3, 1)}, "limit is 4"),
        ({"a": TOKEN / 0}, "not finite"),
        ({"clip_l": TOKEN, "clip_g": TOKEN.clone()}, "another model"),
        ({}, "0 tensors"),
    ],
)
def test_an_unusable_embedding_is_explained(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_embeddings([saved(tmp_path / "word.pt", content)], 8, 4)


@pytest.mark.parametrize("name", ["word.pt", "word.safetensors"])
def test_a_file_cut_short_is_named(tmp_path, name):
    file = saved(tmp_path / name, {"a": TOKEN})
    whole = file.read_bytes()
    for length in (0, 1, 9, len(whole) // 2, len(whole) - 1):
        file.write_bytes(whole[:length])
        with pytest.raises(InputError, match=name):
            read_embeddings([file], 8, 4)


def test_code_in_a_file_never_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="unsafe"):
        read_embeddings([saved(tmp_path / "word.pt", {"a": Trap()})], 8, 4)
    assert not (tmp_path / "ran").exists()
