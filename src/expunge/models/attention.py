"""Where an image's cells look in the prompt."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from .condition import Condition
from .denoiser import Denoiser


def attention_maps(model: Denoiser, noisy: Tensor, times: Tensor, condition: Condition) -> list[Tensor]:
    """The probabilities of each cross-attention layer, as (images, heads, side, side, tokens)."""
    network, _ = model.bound()
    names = dict.fromkeys(matrix.rsplit(".", 2)[0] for matrix in model.layers("key-value"))
    layers: list[Any] = list(map(network.get_submodule, names))
    outputs: dict[nn.Module, Tensor] = {}
    with ExitStack() as hooks:
        for part in (part for layer in layers for part in (layer.to_q, layer.to_k)):
            hooks.enter_context(part.register_forward_hook(lambda own, _, output: outputs.update({own: output})))
        model.predict(noisy, times, condition, alone=True)
    maps = []
    for layer in layers:
        queries, keys = (outputs[part].float().unflatten(2, (layer.heads, -1)) for part in (layer.to_q, layer.to_k))
        side = round(queries.shape[1] ** 0.5)
        scores = torch.einsum("nchd,nthd->nhct", queries, keys) * layer.scale
        maps.append(scores.softmax(dim=-1).unflatten(2, (side, side)))
    return maps
