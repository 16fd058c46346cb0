"""The blocks that YOLOv5 and YOLO11 share. Each takes `conv`, which makes its convolutions."""

from typing import Protocol

import torch
from torch import Tensor, nn

from accelc.models.layers import conv_norm

POOL_KERNEL, POOLS = 5, 3


class ConvMaker(Protocol):
    def __call__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module: ...


def conv_silu(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    return conv_norm(inputs, outputs, nn.SiLU, kernel=kernel, stride=stride)


class Residual(nn.Module):
    """YOLO's bottleneck: two convolutions, the second 3x3, and the input added if there is a shortcut."""

    def __init__(
        self, channels: int, hidden: int, kernel: int, *, shortcut: bool = True, conv: ConvMaker = conv_silu
    ) -> None:
        super().__init__()
        self.first, self.second = conv(channels, hidden, kernel), conv(hidden, channels, 3)
        self.shortcut = shortcut

    def forward(self, features: Tensor) -> Tensor:
        filtered: Tensor = self.second(self.first(features))
        return features + filtered if self.shortcut else filtered


class C3(nn.Module):
    """Half of the channels pass `depth` bottlenecks, and half go round them. `kernel` 3 makes it a C3k."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        depth: int,
        *,
        kernel: int = 1,
        shortcut: bool = True,
        conv: ConvMaker = conv_silu,
    ) -> None:
        super().__init__()
        half = outputs // 2
        self.enter, self.bypass = conv(inputs, half), conv(inputs, half)
        self.chain = nn.Sequential(
            *(Residual(half, half, kernel, shortcut=shortcut, conv=conv) for _ in range(depth))
        )
        self.leave = conv(2 * half, outputs)

    def forward(self, features: Tensor) -> Tensor:
        joined: Tensor = self.leave(torch.cat([self.chain(self.enter(features)), self.bypass(features)], 1))
        return joined


class Sppf(nn.Module):
    """Spatial pyramid pooling, with the windows of 9 and 13 as repeats of the window of 5."""

    def __init__(self, channels: int, conv: ConvMaker = conv_silu) -> None:
        super().__init__()
        half = channels // 2
        self.enter = conv(channels, half)
        self.pool = nn.MaxPool2d(POOL_KERNEL, 1, POOL_KERNEL // 2)
        self.leave = conv((POOLS + 1) * half, channels)

    def forward(self, features: Tensor) -> Tensor:
        pyramid = [self.enter(features)]
        for _ in range(POOLS):
            pyramid.append(self.pool(pyramid[-1]))
        joined: Tensor = self.leave(torch.cat(pyramid, 1))
        return joined
