"""Where a picture's cells look in the prompt."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from .denoiser import Denoiser


def attention_maps(model: Denoiser, noisy: Tensor, times: Tensor, condition: Tensor) -> list[Tensor]:
    """The probabilities of each cross-attention layer, as (pictures, heads, side, side, tokens)."""
    layers = [module for name, module in model.unet.named_modules() if name.endswith("attn2")]
    outputs: dict[nn.Module, Tensor] = {}
    with ExitStack() as hooks:
        for part in (part for layer in layers for part in (layer.to_q, layer.to_k)):
            hooks.enter_context(part.register_forward_hook(lambda own, _, output: outputs.update({own: output})))
        model.predict_alone(noisy, times, condition)
    maps = []
    for layer in layers:
        queries, keys = (outputs[part].float().unflatten(2, (layer.heads, -1)) for part in (layer.to_q, layer.to_k))
        side = round(queries.shape[1] ** 0.5)
        scores = torch.einsum("nchd,nthd->nhct", queries, keys) * layer.scale
        maps.append(scores.softmax(dim=-1).unflatten(2, (side, side)))
    return maps
