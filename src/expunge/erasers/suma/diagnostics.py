"""The observations behind SuMa: how a concept's inverted tokens lie (sections 3.1 and 3.2, appendices B and H)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...models.text_to_image import TextToImage, Trigger
from ...training.cache import Stage
from ...training.case import Case
from ...training.inversion import invert
from .construction import preview, remove
from .subspaces import basis

# The paper's steps 30, 50, 70 and 300 to 500, as shares of its 500.
EARLY, LATE = (0.06, 0.1, 0.14), (0.6, 0.8, 1.0)


@dataclass(frozen=True)
class Preview:
    step: int
    rate: float
    pictures: Tensor


@dataclass(frozen=True)
class Observed:
    """One inversion. Round 0 is on the original, and each later one follows the removal of one more token."""

    tokens: list[Preview]  # by the model that they were found on
    on_original: Preview  # the last token
    own_similarity: float  # between its late tokens (Figure 2a)
    first_similarity: float  # to those of round 0 (Figure 2b)
    coverage: float | None  # of later rounds' tokens, by those up to this one (Eq. 1, Figure 2c)
    to_early: float  # distances from its last token (Table 1)
    to_general: float
    common_similarity: float  # to the token of Eq. 10
    after_common: float  # its rate on the original, once that token alone is removed


def coverage(tokens: Tensor) -> list[float]:
    """Eq. 1 for each t: the mean cosine between the later tokens and the span of the first t."""
    spans = (basis(tokens[:count].T) for count in range(1, len(tokens)))
    return [(F.normalize(tokens[span.shape[1] :]) @ span).norm(dim=1).mean().item() for span in spans]


def nearest_common(tokens: Tensor) -> Tensor:
    """Eq. 10. Every token meets the same matrices, so the least squares is solved by their mean, whatever those are."""
    return tokens.mean(dim=0)


def observe(case: Case) -> list[Observed]:
    model, settings, steps = case.studio.model, case.settings.suma, case.settings.inversion.steps
    dataset, edit = case.dataset("eraser", case.settings.inversion.pictures), model.key_values()
    early, late = (sorted({max(1, round(share * steps)) for share in shares}) for shares in (EARLY, LATE))
    reference, start = min(settings.reference_step, steps), [model.word_vector(settings.start_word)]
    histories, shown = list[dict[int, Tensor]](), list[list[Preview]]()

    def previewed(generator: TextToImage, token: Tensor, step: int, stage: Stage) -> Preview:
        return Preview(step, *preview(case, generator, token, 0, stage))

    for number in range(settings.rounds + 1):
        stage, edited = Stage(f"diagnosis/{number}", f"Round {number}"), model.with_edit(edit)
        stops = {*early, reference, *late}
        history = invert(case.studio.on(edited), dataset, start, case.settings.inversion, stage, stops)
        histories.append({step: key for step, (key,) in history if isinstance(key, Tensor)})
        shown.append(
            [
                previewed(edited, key, step, stage.child(f"preview/{step}", f"step {step}"))
                for step, key in histories[-1].items()
            ]
        )
        if number < settings.rounds:
            found: Trigger = histories[-1][steps]
            edit = remove(case, edit, found, stage.child("remove", "removing its token"))

    last = torch.stack([history[steps] for history in histories])
    common, covered, general = nearest_common(last), coverage(last), model.word_vector(case.concept.general_term)
    without = model.with_edit(
        remove(case, model.key_values(), common, Stage("diagnosis/common", "Removing the common token"))
    )
    settled = [F.normalize(torch.stack([history[step] for step in late])) for history in histories]
    return [
        Observed(
            tokens=shown[number],
            on_original=previewed(
                model, token, steps, Stage(f"diagnosis/{number}/original", f"Round {number}: on the original")
            ),
            own_similarity=(settled[number] @ settled[number].T).min().item(),
            first_similarity=(settled[number] @ settled[0].T).mean().item(),
            coverage=covered[number] if number < len(covered) else None,
            to_early=(token - histories[number][reference]).norm().item(),
            to_general=(token - general).norm().item(),
            common_similarity=F.cosine_similarity(token, common, dim=0).item(),
            after_common=previewed(
                without, token, steps, Stage(f"diagnosis/{number}/common", "Without the common token")
            ).rate,
        )
        for number, token in enumerate(last)
    ]
