"""Single files of the other families' true architectures, with random weights: `make test-full-size`."""

from dataclasses import replace

import pytest
import torch
from diffusers.loaders.single_file_utils import infer_diffusers_model_type
from safetensors.torch import load_file

from benchmarks.random_weights import write_random
from benchmarks.steps import blind_case
from expunge.checkpoints.opening import open_checkpoint
from expunge.erasers import ca
from expunge.inputs.framing import read_object
from expunge.inputs.task import NEUTRAL
from expunge.models.loading import load_model
from expunge.settings.schema import Hardware, Views

pytestmark = pytest.mark.full_size
ONE_STEP = {"sampling": {"steps": 1}, "ca": {"steps": 1, "batch": 1, "pictures": 1, "rate": 1e-3}}


@pytest.mark.parametrize(
    ("family", "size", "known_as", "matrices"), [("sd2", 768, "v2", 32), ("sdxl", 1024, "xl_base", 140)]
)
def test_a_file_draws_trains_and_is_saved_as_it_came(family, size, known_as, matrices, tmp_path):
    file = write_random(family, tmp_path / "a.safetensors", "v" if family == "sd2" else "epsilon")
    assert infer_diffusers_model_type(load_file(file)) == known_as
    case = blind_case(file, tmp_path / "work", ONE_STEP)
    model = case.studio.model
    assert model.image_size == size
    model.network.register_to_config(sample_size=16)  # its true images would not fit in a CPU's memory
    edit = ca.erase(replace(case, studio=replace(case.studio, model=replace(model)))).edit
    del case, model
    open_checkpoint(file).save(edit, tmp_path / "model.safetensors")
    before, after = load_file(file), load_file(tmp_path / "model.safetensors")
    assert {k: (t.shape, t.dtype) for k, t in before.items()} == {k: (t.shape, t.dtype) for k, t in after.items()}
    changed = [key for key in before if not torch.equal(before[key], after[key])]
    assert len(changed) == matrices
    assert all(".attn2.to_" in key for key in changed)


def test_zero123_predicts_from_a_file(tmp_path):
    checkpoint = open_checkpoint(write_random("zero123", tmp_path / "a.safetensors"))
    model = load_model(checkpoint, Hardware(), Views())
    condition = model.condition(model.embed(read_object(NEUTRAL, 256)[None]), torch.ones(1), 0.0, 0.0)
    assert 0 < model.predict(torch.ones(1, 4, 32, 32).to(model.device), torch.tensor(0.5), condition).std() < torch.inf
