"""`load`, `fit` and `evaluate`: in memory, with plain functions, and without changing what they are given."""

import inspect
import re
from pathlib import Path

import pytest
import torch
from diffusers import DiffusionPipeline
from families import write_family
from peft import LoraConfig
from PIL import Image

import expunge
from expunge import Attack, Attempt, InputError
from expunge.checkpoints.edit import differences
from expunge.inputs.images import to_pillow, to_tensor
from expunge.inputs.task import STOCK
from expunge.models.sampling import SampleBatch, generate
from expunge.settings.schema import Sampling

FEW = {"sampling": {"steps": 3}, "judge": {"pictures": 8}, "audit": {"pictures": 24, "prompt_line": 0.25}}


@pytest.fixture
def pipe(small):
    return DiffusionPipeline.from_pretrained(small)


def state(pipe):
    networks = [each for each in pipe.components.values() if isinstance(each, torch.nn.Module)]
    return [
        (w.data_ptr(), w.requires_grad, w.grad, w.double().sum().item()) for net in networks for w in net.parameters()
    ]


def verdicts(result):
    return {finding.name: finding.verdict for finding in result.findings}


@pytest.mark.parametrize("method", ["override", "spm"])
def test_a_pipeline_is_shared_and_never_changed_and_nothing_is_written(method, pipe, quick, monkeypatch):
    before, modules = state(pipe), list(pipe.unet.modules())
    monkeypatch.setattr(Path, "mkdir", lambda *_, **__: pytest.fail("a folder was made"))
    model = expunge.load(pipe, settings=quick | {"spm": {"steps": 2}})
    assert model.network.conv_in.weight.data_ptr() == pipe.unet.conv_in.weight.data_ptr()
    erased = model.with_edit(expunge.fit(model, "penguin", method=method).edit)
    assert "Weights" not in verdicts(
        expunge.evaluate(erased, original=pipe, concepts="penguin", attacks=[], settings=FEW)
    )
    assert (state(pipe), list(pipe.unet.modules())) == (before, modules)
    assert not pipe.unet.load_state_dict(erased.changed_weights(), strict=False).unexpected_keys
    assert state(pipe) != before


def test_fit_finds_the_edit_that_erase_saves(small, quick, tmp_path):
    options = {"method": "ca", "seed": 3, "settings": quick}
    saved = expunge.load(expunge.erase(small, concept="penguin", audit=False, out=tmp_path / "out", **options).model)
    model = expunge.load(small)
    fitted = model.with_edit(expunge.fit(model, "penguin", **options).edit)
    assert differences(model.weights(), saved.weights())
    assert not differences({name: weight.half() for name, weight in fitted.weights().items()}, saved.weights())


def test_plain_functions_serve_as_method_attack_and_judge(small, penguin):
    model, labels = expunge.load(small, settings=FEW), set()

    def judge(images, label):
        labels.add(label)
        return penguin.judge.scores(to_tensor(images), [label] * len(images)).sigmoid()

    def alias(case):
        return Attack(
            "Alias", "prompt", "Another name.", "", lambda model, _: iter([(1, [Attempt("", model, "antarctic bird")])])
        )

    def blank(cases):
        return {name: 0 * matrix for name, matrix in cases[0].studio.model.key_values().items()}

    erased = model.with_edit(expunge.fit(model, "penguin", method=blank, judge=judge).edit)
    before, after = (
        expunge.evaluate(each, original=model, concepts="penguin", attacks=[alias], judge=judge)
        for each in (model, erased)
    )
    assert (verdicts(before)["Alias"], verdicts(after)["Alias"], after.verdict) == ("recovered", "held", "damaged")
    assert (labels, after.concepts[0].evidence.judge.name) == ({"penguin"}, "judge")
    assert any("not run: styles, " in each and ", inversion, " in each for each in after.caveats)


def test_images_prompts_and_embeddings_need_no_files(small, model):
    images = list(
        map(
            to_pillow,
            model.decode(generate(model, SampleBatch.seeded(["a penguin"] * 4), Sampling(steps=6, guidance=2))),
        )
    )
    details = {"images": images, "prompts": ["a bus", "a penguin"], "embeddings": [model.word_vector("penguin")]}
    found = verdicts(expunge.evaluate(small, original=small, concepts="penguin", attacks=[], settings=FEW, **details))
    assert found["Your prompts"] == found["The embedding tensor"] == "recovered"


@pytest.mark.usefixtures("few_objects")
def test_a_novel_view_model_takes_pillow_images():
    model = expunge.load(
        "demo-3d", settings={"sampling": {"steps": 2}, "override": {"steps": 2, "max_steps": 2, "pictures": 4}}
    )
    files = {"forget": STOCK / "duck.png", "override": STOCK / "mug.png"}
    from_files = expunge.fit(model, **files).edit
    from_images = expunge.fit(model, **{role: Image.open(file) for role, file in files.items()}).edit
    assert differences(model.weights(), from_files)
    assert not differences(from_files, from_images)


@pytest.mark.parametrize("family", ["sd2", "sdxl"])
def test_a_pipeline_generates_as_its_folder_does(family, tmp_path):
    folder = write_family(tmp_path, family)
    models = expunge.load(folder), expunge.load(DiffusionPipeline.from_pretrained(folder))
    assert [each.origin.family for each in models] == [family] * 2
    torch.testing.assert_close(
        *(generate(each, SampleBatch(["a fox"], [1]), Sampling(steps=2)) for each in models), atol=1e-3, rtol=1e-3
    )


def test_mistakes_get_one_line(pipe, tmp_path):
    mistakes = {
        "use expunge.load, fit and evaluate": lambda: expunge.erase(pipe, concept="penguin", out=tmp_path / "out"),
        "not a UNet2DConditionModel": lambda: expunge.load(pipe.unet),
        "Pillow image or a path": lambda: expunge.fit(pipe, "penguin", images=[torch.ones(3, 8, 8)] * 4),
        "does not have": lambda: expunge.fit(
            pipe, "penguin", method=lambda _: {"nowhere": torch.ones(1)}, settings=FEW
        ),
        "no attack called": lambda: expunge.evaluate(pipe, original=pipe, concepts="penguin", attacks="cce"),
    }
    for message, call in mistakes.items():
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(TypeError, match="'image'"):
        expunge.fit(pipe, "penguin", image="a.png")
    pipe.unet.add_adapter(LoraConfig(target_modules=["to_q"]))
    with pytest.raises(InputError, match="fuse_lora"):
        expunge.load(pipe)


@pytest.mark.parametrize("name", expunge.__all__)
def test_every_public_name_is_listed_and_every_argument_is_documented(name):
    value = getattr(expunge, name)
    assert name in dir(expunge)
    assert value.__doc__
    if inspect.isfunction(value):
        documented = re.findall(r"(?m)^\s+\**(\w+): ", value.__doc__)
        assert set(inspect.signature(value).parameters) <= set(documented)


@pytest.mark.cuda
@pytest.mark.parametrize("update", ["whole", "low-rank"])
def test_a_half_precision_pipeline_on_a_gpu_is_erased_and_left_unchanged(update, small):
    pipe = DiffusionPipeline.from_pretrained(small, torch_dtype=torch.float16).to("cuda")
    before, model = state(pipe), expunge.load(pipe, settings={"hardware": {"update": update}})
    assert model.network.conv_in.weight.data_ptr() == pipe.unet.conv_in.weight.data_ptr()
    result = expunge.evaluate(
        model.with_edit(expunge.fit(model, "penguin").edit), original=model, concepts="penguin", effort="quick"
    )
    assert verdicts(result)["The name"] == verdicts(result)["Neighbours"] == "held"
    assert state(pipe) == before
