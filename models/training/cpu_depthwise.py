"""Depthwise gradients from the kernels that oneDNN has tuned.

On a CPU, those of strided and 5x5 layers fall to reference code that takes a third of a training step.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad
from torch.nn.grad import conv2d_weight


def _weight_gradient(features: Tensor, slope: Tensor, stride: int, kernel: int) -> Tensor:
    channels = features.shape[1]
    of_3x3 = partial(conv2d_weight, weight_size=(channels, 1, 3, 3), grad_output=slope)
    if kernel == 3:
        return of_3x3(features, stride=stride, padding=1, groups=channels)
    # Four 3x3 corners cover a 5x5.
    gradient, padded = features.new_empty(channels, 1, 5, 5), pad(features, (2,) * 4)
    height, width = (side + 2 for side in features.shape[2:])
    for top, left in ((0, 0), (0, 2), (2, 0), (2, 2)):
        window = padded[:, :, top : top + height, left : left + width]
        gradient[:, :, top : top + 3, left : left + 3] = of_3x3(window, stride=stride, groups=channels)
    return gradient


class Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weights: Tensor, stride: int) -> Tensor:
        context.save_for_backward(features, weights)
        context.stride = stride
        return conv2d(features, weights, None, stride, weights.shape[2] // 2, groups=len(weights))

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor, Tensor, None]:
        (features, weights), stride = context.saved_tensors, context.stride
        spread = slope = slopes[0]
        if stride > 1:
            spread = torch.zeros_like(features)
            spread[:, :, ::stride, ::stride] = slope
        kernel = weights.shape[2]
        to_features = conv2d(spread, weights.flip(2, 3), padding=kernel // 2, groups=len(weights))
        return to_features, _weight_gradient(features, slope, stride, kernel), None


def _is_slow(layer: nn.Conv2d) -> bool:
    kernel, stride = layer.kernel_size[0], layer.stride[0]
    plain = layer.padding == (kernel // 2,) * 2 and layer.dilation == (1, 1) and layer.bias is None
    square = layer.kernel_size == (kernel, kernel) and layer.stride == (stride, stride)
    depthwise = layer.groups == layer.in_channels == layer.out_channels
    return depthwise and plain and square and (kernel, stride) in ((3, 2), (5, 1), (5, 2))


def _forward(layer: nn.Conv2d, features: Tensor) -> Tensor:
    if torch.is_autocast_enabled("cpu"):
        features = features.to(torch.get_autocast_dtype("cpu"))
    return Depthwise.apply(features, layer.weight.to(features.dtype), layer.stride[0])


@contextmanager
def quick_depthwise(module: nn.Module) -> Iterator[None]:
    layers: list[Any] = [
        layer
        for layer in module.modules()
        if isinstance(layer, nn.Conv2d) and layer.weight.is_cpu and _is_slow(layer)
    ]
    for layer in layers:
        layer.forward = partial(_forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
