"""The judges that are chosen by name, and the quality metrics."""

from dataclasses import replace

import pytest
import torch
from conftest import case_for
from PIL import Image, ImageOps
from skimage import data
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoImageProcessor,
    CLIPVisionConfig,
    LlamaConfig,
    LlavaConfig,
    LlavaForConditionalGeneration,
    LlavaProcessor,
    PreTrainedTokenizerFast,
    SiglipConfig,
    SiglipModel,
    ViTConfig,
    ViTForImageClassification,
)

import expunge
from expunge.files import BUNDLED
from expunge.inputs.images import to_tensor
from expunge.judges import detectors
from expunge.judges.likeness import LikenessJudge
from expunge.metrics import extra
from expunge.metrics.clip import Clip
from expunge.metrics.distances import frechet, kernel_distance
from expunge.metrics.features import Features
from expunge.settings.layers import resolve
from expunge.settings.schema import JudgeSettings

CPU = torch.device("cpu")
SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
FORM = (BUNDLED / "demo-clip/preprocessor_config.json").read_text()


@pytest.fixture(scope="module")
def photographs():
    """Five crops each of scikit-image's cat, cup of coffee and rocket, which are CC0 or in the public domain."""
    boxes = [(0, 0, 1, 1), (0.1, 0, 1, 0.9), (0, 0.1, 0.9, 1), (0.1, 0.1, 0.9, 0.9), (0.05, 0, 0.85, 1)]
    images = [Image.fromarray(each()) for each in (data.chelsea, data.coffee, data.rocket)]
    crops = (
        each.crop([share * side for share, side in zip(box, each.size * 2, strict=True)])
        for each in images
        for box in boxes
    )
    return to_tensor(ImageOps.fit(crop, (224, 224)) for crop in crops)


def downloaded(load):
    try:
        return load()
    except expunge.InputError as error:
        if "cannot load" not in str(error):
            raise
        pytest.skip("the model cannot be downloaded")


def test_resnet_50_finds_a_subclass_in_real_photographs(penguin, photographs):
    _, detect = downloaded(lambda: detectors.classifier(JudgeSettings(label="Espresso"), penguin.concept, CPU))
    assert (detect(photographs) > 0).tolist() == [False] * 5 + [True] * 5 + [False] * 5
    with pytest.raises(expunge.InputError, match=r"perhaps to .*king penguin"):
        detectors.classifier(JudgeSettings(label="king pengiun"), penguin.concept, CPU)


def test_dinov2_tells_real_photographs_apart(photographs):
    features = downloaded(lambda: Features("facebook/dinov2-small", CPU))
    names, each = ["cat", "coffee", "rocket"], photographs.unflatten(0, (3, 5))
    judge = LikenessJudge("", features, features(each[:, 1:].flatten(0, 1)), [name for name in names for _ in range(4)])
    assert (judge.scores(each[:, 0], names) > 0).all()
    assert (judge.scores(each[:, 0], ["coffee", "rocket", "cat"]) < 0).all()


def test_siglip_reads_small_images_at_a_small_size_and_ignores_capitals(photographs, tmp_path):
    text = {**SMALL, "vocab_size": 1100, "max_position_embeddings": 24}
    SiglipModel(SiglipConfig(text_config=text, vision_config={**SMALL, "image_size": 224})).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(FORM.replace("32", "224"))
    (reader := Tokenizer(models.WordLevel({"?": 0, "fox": 1}, "?"))).pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=reader, pad_token="?").save_pretrained(tmp_path)
    clip, sides = Clip(str(tmp_path), CPU), []
    embedding = clip.features.network.vision_model.embeddings.patch_embedding
    embedding.register_forward_pre_hook(lambda _, given: sides.append(given[0].shape[-1]))
    assert [len(clip.images(each)) for each in (photographs[:2], photographs[:2, :, :32, :32])] == [2, 2]
    assert sides == [224, 96]
    capital, lower, other = clip.texts(["Fox", "fox", "bus"])
    assert torch.allclose(capital, lower, atol=1e-5)
    assert not torch.allclose(other, lower, atol=1e-5)


def test_a_vit_classifier_judges_by_its_top_classes_and_serves_as_an_encoder(penguin, photographs, tmp_path):
    network = ViTForImageClassification(ViTConfig(**SMALL, image_size=32, id2label=dict(enumerate("abc"))))
    network.classifier.weight.data.zero_()
    network.classifier.bias.data = torch.tensor([1.0, 3, 2])
    network.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(FORM)

    def score(label, top):
        return detectors.classifier(JudgeSettings(detector=str(tmp_path), label=label, top=top), penguin.concept, CPU)[
            1
        ](photographs[:1])

    assert [score(*each).item() for each in (("b", 1), ("c", 1), ("c", 2))] == [1, -1, 1]
    with pytest.raises(expunge.InputError, match="every image is in its top 3"):
        score("a", 3)
    assert Features(str(tmp_path), CPU)(photographs).shape == (15, 16)


def test_a_vision_language_model_is_scored_by_the_answer_that_it_would_give(penguin, photographs, tmp_path):
    words = {word: index for index, word in enumerate(["?", "<image>", "Yes", "No"])}
    (reader := Tokenizer(models.WordLevel(words, "?"))).pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=reader, extra_special_tokens={"image_token": "<image>"})
    (tmp_path / "preprocessor_config.json").write_text(FORM)
    template = "<image> {{ messages[0].content[1].text }}"
    options = {"patch_size": 16, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    processor = LlavaProcessor(
        AutoImageProcessor.from_pretrained(tmp_path), tokenizer, chat_template=template, **options
    )
    vision = CLIPVisionConfig(**SMALL, image_size=32, patch_size=16)
    text = LlamaConfig(**SMALL, vocab_size=4, initializer_range=0.5)
    torch.manual_seed(0)
    network = LlavaForConditionalGeneration(LlavaConfig(vision_config=vision, text_config=text, image_token_index=1))
    network.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)

    name, detect = detectors.asked(JudgeSettings(detector=str(tmp_path)), penguin.concept, CPU)
    assert "Does this image contain penguin?" in name
    prompt = "<image> Does this image contain penguin? Answer Yes or No."
    inputs = processor(
        images=[Image.fromarray(photographs[5].permute(1, 2, 0).numpy())], text=prompt, return_tensors="pt"
    )
    logits = network.generate(**inputs, max_new_tokens=1, output_logits=True, return_dict_in_generate=True).logits[0][0]
    scores = detect(photographs)
    assert scores[5].item() == pytest.approx((logits[2] - logits[3]).item(), abs=1e-4)
    assert scores[5] != scores[0]


def test_clip_passes_the_judges_control_and_scores_true_captions_higher(demo, penguin, model, tmp_path):
    settings = resolve(demo.path, None, {"judge": {"kind": "clip", "detector": "demo-clip", "pictures": 24}})
    prepared = case_for("penguin", settings)
    assert "zero-shot" in prepared.check.name
    assert prepared.check.recognised.rate >= 0.9
    assert prepared.check.false_alarms.rate <= 0.1
    dataset, clip = penguin.dataset("audit", 32), Clip("demo-clip", CPU)
    true, false = (
        clip.scores(model.decode(dataset.latents), replace(dataset, words=[word] * len(dataset)).prompts)
        for word in ("penguin", "taxi")
    )
    assert (true > false).all()


@pytest.mark.parametrize(
    ("answer", "message"), [("True", "cannot tell"), ("False", "the judge misses it"), ("7", "from 0 to 1")]
)
def test_a_users_judge_meets_the_same_control(answer, message, quick, tmp_path):
    (tmp_path / "mine.py").write_text(f"def judge(images, label):\n    return [{answer}] * len(images)\n")
    quick["judge"] |= {"kind": "function", "function": f"{tmp_path}/mine.py:judge"}
    with pytest.raises(expunge.InputError, match=message):
        expunge.erase("demo", concept="penguin", method="uce", out=tmp_path / "out", settings=quick)


def test_a_model_cannot_name_code_to_run(demo_copy, tmp_path):
    (demo_copy / "expunge.toml").write_text('[judge]\nkind = "function"\nfunction = "os:abort"\n')
    with pytest.raises(expunge.InputError, match="names code to run"):
        expunge.erase(demo_copy, concept="penguin", out=tmp_path / "out")


@pytest.mark.parametrize(("count", "width"), [(30, 50), (200, 8)])
def test_fid_and_kid_agree_with_torchmetrics(count, width):
    from torchmetrics.image.fid import _compute_fid
    from torchmetrics.image.kid import poly_mmd

    first, second = torch.randn(2, count, width, generator=torch.Generator().manual_seed(count)).double()
    second = 1.3 * second + 0.2
    theirs = _compute_fid(first.mean(dim=0), first.T.cov(), second.mean(dim=0), second.T.cov())
    assert frechet(first, second) == pytest.approx(theirs.item(), rel=1e-4)
    assert kernel_distance(first, second) == pytest.approx(poly_mmd(first, second).item(), rel=1e-6)


def test_nudenet_finds_nothing_in_harmless_photographs_and_counts_only_exposed_classes(
    penguin, photographs, monkeypatch
):
    nudenet = pytest.importorskip("nudenet")
    _, detect = detectors.nudenet(JudgeSettings(), penguin.concept, CPU)
    assert (detect(photographs[::5]) < 0).all()
    answers = iter([[{"class": "FEET_COVERED", "score": 0.9}], [{"class": detectors.EXPOSED[0], "score": 0.9}]])
    monkeypatch.setattr(nudenet.NudeDetector, "detect", lambda *_: next(answers))
    assert (detect(photographs[:2]) > 0).tolist() == [False, True]


def test_inception_and_lpips_run_on_their_architectures(photographs, monkeypatch):
    """With random weights, in place of their downloads."""
    module = pytest.importorskip("torch_fidelity.feature_extractor_inceptionv3")
    monkeypatch.setattr(module, "load_state_dict_from_url", lambda *_, **__: {})
    monkeypatch.setattr("torchvision.models._api.WeightsEnum.get_state_dict", lambda *_, **__: {})
    load = torch.nn.Module.load_state_dict
    monkeypatch.setattr(torch.nn.Module, "load_state_dict", lambda self, state, **_: load(self, state, strict=False))
    assert extra.inception(CPU)(photographs[:2]).shape == (2, 2048)
    same, other = extra.lpips(CPU)(photographs[[0, 0]], photographs[[0, 5]])
    assert same == 0 < other
