"""AdamW, with a state that fits a checkpoint."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

WEIGHT_DECAY = 0.05
LARGEST_GRADIENT = 10.0
BETAS = (0.9, 0.99)


class Optimizer:
    def __init__(self, module: nn.Module, pace: Callable[[str], float]) -> None:
        self.parameters = {name: value for name, value in module.named_parameters() if value.requires_grad}
        groups = [
            {"params": [value], "pace": pace(name), "weight_decay": WEIGHT_DECAY * (value.ndim > 1)}
            for name, value in self.parameters.items()
        ]
        self.adam = torch.optim.AdamW(groups, betas=BETAS, fused=True)

    def step(self, rate: float) -> None:
        """Uses the gradients, and clears them."""
        nn.utils.clip_grad_norm_(self.parameters.values(), LARGEST_GRADIENT)
        for group in self.adam.param_groups:
            group["lr"] = rate * group["pace"]
        self.adam.step()
        self.adam.zero_grad()

    def state(self) -> dict[str, Tensor]:
        states = {name: self.adam.state[value] for name, value in self.parameters.items()}
        return {f"{kind}/{name}": tensor for name, own in states.items() for kind, tensor in own.items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for key, tensor in tensors.items():
            kind, name = key.split("/")
            value = self.parameters[name]
            # The fused step needs each average in its parameter's memory order.
            kept = tensor.to(value.device) if kind == "step" else torch.empty_like(value).copy_(tensor)
            self.adam.state[value][kind] = kept
