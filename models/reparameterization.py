"""Convolutions that train as parallel branches, and run as one."""

import copy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from accelc.models.layers import conv_norm
from accelc.models.narrowing import narrowed_shapes


class Branches(nn.Module):
    """The sum of a 3x3 and a 1x1 convolution, each with its BatchNorm."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.wide, self.point = (conv_norm(inputs, outputs, None, kernel=kernel) for kernel in (3, 1))

    def forward(self, features: Tensor) -> Tensor:
        total: Tensor = self.wide(features) + self.point(features)
        return total

    @torch.no_grad()
    def as_one(self) -> nn.Conv2d:
        """What the branches compute in evaluation mode."""
        branches: list[Any] = [self.wide, self.point]
        wide, point = (fuse_conv_bn_eval(branch.conv, branch.norm) for branch in branches)
        wide.weight[:, :, 1:2, 1:2] += point.weight
        wide.bias += point.bias
        single: nn.Conv2d = wide
        return single


def folded(module: nn.Module) -> nn.Module:
    """A copy in which all branches are folded, as its layout then says. Or itself, if it has none."""
    names = [name for name, layer in module.named_modules() if isinstance(layer, Branches)]
    if not names:
        return module
    result: Any = copy.deepcopy(module).eval()
    for name in names:
        result.set_submodule(name, result.get_submodule(name).as_one())
    narrowed = result.layout.narrowed and narrowed_shapes(result, result.state_dict())
    result.layout = replace(result.layout, folded=True, narrowed=narrowed)
    single: nn.Module = result
    return single
