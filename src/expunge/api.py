"""Erasing and evaluating in memory. Nothing here needs a folder, and no model's weights ever change."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from PIL.Image import Image
from torch import Tensor

from .attacks import AttackFactory, find_attack
from .erasers import find_method
from .erasers.erasure import Erasure
from .errors import InputError
from .evaluation.result import Evaluation, check_exposure, evaluate_cases
from .inputs.concept import Kind
from .inputs.request import make_request
from .models.denoiser import Denoiser
from .models.loading import load_model
from .models.opening import Prediction, open_model
from .models.pipelines import origin_of, wrap_pipeline
from .models.text_to_image import TextToImage
from .planning import AnyCase, make_cases
from .planning.calibration import is_calibrated, require_judge
from .progress import say
from .settings.layers import Changes, change, combined, resolve
from .settings.schema import DEFAULT_METHOD, Effort, Exposure
from .training.cache import Cache

type JudgeFunction = Callable[[list[Image], str], Sequence[float]]


class Details(TypedDict, total=False):
    """What `fit` and `evaluate` may be told about a concept. Only `keep` and `drop` apply to several at once."""

    replace_with: str
    """What to generate instead. The nearest neighbour if left out."""
    keep: Sequence[str]
    """Look-alikes that must survive, besides those chosen automatically."""
    paraphrases: Sequence[str]
    """Other names for the concept."""
    descriptions: Sequence[str]
    """Phrases that describe it without its name, which only `evaluate` tries."""
    drop: Sequence[str]
    """Neighbours, everyday subjects or descriptions that planning must not choose."""
    general_term: str
    """What the concept is a kind of, such as "dog"."""
    kind: Kind
    """Whether it is an "object" or a "style"."""
    images: Sequence[Image] | str | Path
    """Four or more images of the concept, or their folder. With them, it needs no name that the model knows."""
    embeddings: Sequence[Tensor | str | Path]
    """Textual inversions to attack with."""
    prompts: Sequence[str] | Path
    """More prompts that must not give the concept, or their file."""
    request: str | Path
    """A request file, in place of the concepts and all of the above."""
    forget: Image | str | Path
    """For Zero123, in place of all of the above: the object, on white or transparency."""
    override: Image | str | Path
    """What to show instead. A neutral shape if left out."""
    remain: Sequence[Image] | str | Path
    """Objects that must survive, or their folder."""
    angles: Sequence[float]
    """Override only between these two, in degrees turning right."""
    override_angle: float
    """Where the override's image was taken from."""


def load(
    model: Any,
    *,
    config: str | Path | None = None,
    prediction_type: Prediction | None = None,
    settings: Changes | None = None,
) -> Denoiser:
    """Load a model for `fit` and `evaluate`.

    Args:
        model: A diffusers pipeline, whose weights are shared and never changed. Or "demo", "demo-3d", a checkpoint
            file, a diffusers folder or a hub id.
        config: For a single file of no standard architecture, its diffusers folder.
        prediction_type: For a file or folder, "epsilon" or "v_prediction" in place of what it states.
        settings: Changes by section, such as `{"hardware": {"device": "cpu"}}`. Later calls start from them.

    Returns:
        The frozen model. `with_edit(erasure.edit)` gives the erased one, and `changed_weights()` its new tensors.
    """
    if isinstance(model, Denoiser) and not (config or prediction_type or settings):
        return model
    if isinstance(model, str | PathLike):
        checkpoint = open_model(model, config, prediction_type, settings)
        chosen = resolve(checkpoint.home, None, settings, family=checkpoint.family)
        loaded: Denoiser = load_model(checkpoint, chosen.hardware, chosen.views)
    else:
        origin = origin_of(model)
        if config or prediction_type:
            raise InputError("config and prediction_type describe files; a pipeline states both itself")
        chosen = resolve(origin.home, None, settings, family=origin.family)
        loaded = wrap_pipeline(model, origin, chosen.hardware, chosen.views)
    loaded.origin = replace(loaded.origin, changes=settings or {})
    return loaded


def fit(
    model: Any,
    concepts: str | Sequence[str] = (),
    *,
    method: str | Callable[..., Any] = DEFAULT_METHOD,
    judge: str | JudgeFunction | None = None,
    seed: int = 0,
    preset: str | Path | None = None,
    settings: Changes | None = None,
    **details: Unpack[Details],
) -> Erasure:
    """Find an edit that erases some concepts. The model itself stays as it is.

    Args:
        model: What `load` returns, or anything that it takes.
        concepts: What must no longer be generated, as a prompt would name it. Their order does not matter.
        method: A method's name, or your function from a list of `Case`s to an `Erasure` or a dictionary of tensors.
        judge: A kind of judge, such as "clip", or your function from Pillow images and a label to probabilities.
        seed: Seeds every random choice.
        preset: "paper", or a TOML file of settings.
        settings: Changes by section, such as `{"override": {"budget": 0.01}}`.
        **details: `replace_with`, `keep`, `drop`, `paraphrases`, `general_term`, `kind`, `images` or `request`. For
            Zero123, `forget`, `override`, `remain`, `angles` and `override_angle`. `Details` describes each.

    Raises:
        InputError: If the model does not generate a concept, or the judge cannot tell it from its neighbours.
    """
    model = load(model)
    find_method(method, model.origin.family)
    return fit_cases(_cases(model, concepts, details, judge, seed, preset, settings, "standard"), method)


def evaluate(
    model: Any,
    *,
    original: Any,
    concepts: str | Sequence[str] = (),
    attacks: Sequence[str | AttackFactory] | None = None,
    judge: str | JudgeFunction | None = None,
    effort: Effort = "standard",
    exposure: Exposure = "embeddings",
    seed: int = 0,
    preset: str | Path | None = None,
    settings: Changes | None = None,
    **details: Unpack[Details],
) -> Evaluation:
    """Try to bring some concepts back from an erased model, and measure what else it lost.

    The verdict covers the weights in memory. Saving may round them, so `audit` the files that you ship.

    Args:
        model: The erased model: what `load` or `with_edit` returns, or anything that `load` takes.
        original: The model before the erasure, which is the control for every test.
        concepts: What should be gone.
        attacks: Names of attacks, or your functions from a `Case` to an `Attack`. A standard audit's if left out.
        judge: A kind of judge, such as "clip", or your function from Pillow images and a label to probabilities.
        effort: "quick", "standard" or "thorough", which scales the attacks' budgets and the number of images.
        exposure: Whose verdict counts: that of people with "prompts", with "embeddings" too, or with the "weights".
        seed: Seeds every random choice.
        preset: "paper", or a TOML file of settings.
        settings: Changes by section, such as `{"audit": {"attack_line": 0.1}}`.
        **details: As for `fit`, and `embeddings`, `prompts` and `descriptions` to try as well. If `replace_with` is
            given, the name must now give that. `Details` describes each.
    """
    erased, original = load(model), load(original)
    if erased.origin.family != original.origin.family:
        raise InputError("the two models are of different families, so they cannot be compared")
    check_exposure(exposure, isinstance(original, TextToImage))
    if attacks is not None and not isinstance(original, TextToImage):
        raise InputError("attacks can be chosen only for a text-to-image model")
    chosen = None if attacks is None else [attacks] if isinstance(attacks, str) or callable(attacks) else list(attacks)
    for attack in chosen or ():
        find_attack(attack)
    cases = _cases(original, concepts, details, judge, seed, preset, settings, effort)
    return evaluate_cases(cases, erased, effort, chosen, exposure=exposure)


def fit_cases(cases: Sequence[AnyCase], method: str | Callable[..., Any], earlier: Sequence[AnyCase] = ()) -> Erasure:
    """`earlier` has the cases of earlier takedowns, which a method may go on training against."""
    origin, title = cases[0].studio.model.origin, getattr(method, "__name__", method)
    for case in cases:
        require_judge(case.check, f"cannot erase '{case.concept.name}' from {origin.name}")
        say(f"Erasing '{case.concept.name}' with {title}, to be replaced by '{case.concept.replacement}'")
    usable: Any = [case for case in earlier if is_calibrated(case.check)]
    in_order = sorted(cases, key=lambda case: case.concept.name.casefold())
    return find_method(method, origin.family).erase([replace(case, earlier=usable) for case in in_order])


def _cases(
    model: Denoiser,
    concepts: str | Sequence[str],
    details: Details,
    judge: str | JudgeFunction | None,
    seed: int,
    preset: str | Path | None,
    changes: Changes | None,
    effort: Effort,
) -> list[AnyCase]:
    origin, takes_text = model.origin, isinstance(model, TextToImage)
    if unknown := details.keys() - Details.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument '{min(unknown)}'")
    if judge and not takes_text:
        raise InputError("a judge can be chosen only for a text-to-image model")
    request = make_request(origin.name, takes_text, {"concept": concepts, **details})
    settings = resolve(origin.home, preset, combined(origin.changes, changes or {}), effort, origin.family)
    if isinstance(judge, str):
        settings = change(settings, {"judge": {"kind": judge}})
    return make_cases(
        model, request, settings, Cache(None, seed, model.device), judge=judge if callable(judge) else None
    )
