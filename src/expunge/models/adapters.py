"""Running a network under an edit, without changing or copying its weights."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from ..checkpoints.edit import LowRank


def shared_copy(network: nn.Module) -> Any:
    """New modules and frozen parameters round the same memory."""
    memo: dict[int, Any] = {id(each): nn.Parameter(each.detach(), False) for each in network.parameters()}
    return copy.deepcopy(network, memo | {id(each): each for each in network.buffers()})


class Adapters:
    """Low-rank edits go through peft's layers, so that no dense weight is rebuilt for a pass."""

    def __init__(self, network: nn.Module) -> None:
        self.copies = {frozenset[str](): network}  # by the layers that have an adapter

    def bind(self, edit: Mapping[str, Tensor | LowRank]) -> tuple[nn.Module, dict[str, Tensor]]:
        """A network, and the tensors to call it with, under the names that peft gives them."""
        adapted = frozenset(name.removesuffix(".weight") for name, value in edit.items() if isinstance(value, LowRank))
        if adapted not in self.copies:
            self.copies[adapted] = self._injected(adapted)
        network, tensors = self.copies[adapted], {}
        for name, value in edit.items():
            layer, _, kind = name.rpartition(".")
            dense = value.base if isinstance(value, LowRank) else value
            if dense is not None:
                tensors[f"{layer}.base_layer.{kind}" if layer in adapted else name] = dense
            if isinstance(value, LowRank):
                shape = network.get_parameter(f"{layer}.base_layer.weight").shape
                tensors[f"{layer}.lora_A.default.weight"] = value.down.view(-1, *shape[1:])
                tensors[f"{layer}.lora_B.default.weight"] = value.up.view(*value.up.shape, *[1] * (len(shape) - 2))
        return network, tensors

    def _injected(self, layers: frozenset[str]) -> Any:
        from peft import LoraConfig, inject_adapter_in_model  # slow to import, and many runs do without

        # The factors that peft makes are never used, so they stay on the meta device and their rank does not matter.
        config = LoraConfig(r=1, lora_alpha=1, target_modules=sorted(layers))
        network = inject_adapter_in_model(config, shared_copy(self.copies[frozenset()]), low_cpu_mem_usage=True)
        return network.eval().requires_grad_(False)
