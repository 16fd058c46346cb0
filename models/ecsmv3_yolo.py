"""ECSMv3-YOLO (Li, Hu and Zheng 2024), up to its two raw heads."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from accelc.models.ecsmv3_attention import attention
from accelc.models.ecsmv3_layout import Block, Layout
from accelc.models.layers import Activation, Bottleneck, conv_norm, depthwise

ANCHORS_PER_HEAD = 3
PYRAMID_KERNELS = (13, 9, 5)


class Pyramid(nn.Module):
    """Spatial pyramid pooling."""

    def __init__(self) -> None:
        super().__init__()
        self.pools = nn.ModuleList(nn.MaxPool2d(kernel, 1, kernel // 2) for kernel in PYRAMID_KERNELS)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([*(pool(features) for pool in self.pools), features], 1)


class Ecsmv3Yolo(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.stem = conv_norm(3, layout.stem, nn.Hardswish, kernel=3, stride=2)
        widths = [layout.stem, *(block.outputs for block in layout.blocks)]
        self.blocks = nn.ModuleList(
            _bottleneck(inputs, block, layout)
            for inputs, block in zip(widths[:-1], layout.blocks, strict=True)
        )
        self.first_coarse_block = max(index for index, block in enumerate(layout.blocks) if block.stride == 2)

        self.before_pyramid = _alternating(widths[-1], layout.before_pyramid)
        self.pyramid = Pyramid()
        pooled = layout.before_pyramid[-1] * (len(PYRAMID_KERNELS) + 1)
        self.after_pyramid = _alternating(pooled, layout.after_pyramid)
        coarse = layout.after_pyramid[-1]

        self.upward = _alternating(coarse, layout.upward).append(nn.Upsample(scale_factor=2))
        self.lateral = _alternating(widths[self.first_coarse_block], layout.lateral)
        self.top_down = _alternating(layout.lateral[-1] + layout.upward[-1], layout.top_down)
        fine = layout.top_down[-1]

        self.downward = _separable(fine, layout.downward[-1], stride=2)
        self.bottom_up = _alternating(layout.downward[-1] + coarse, layout.bottom_up)
        self.head16 = _head(fine, layout.head16[-1], layout.classes)
        self.head32 = _head(layout.bottom_up[-1], layout.head32[-1], layout.classes)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        maps = [self.stem(image)]
        for block in self.blocks:
            maps.append(block(maps[-1]))
        coarse = self.after_pyramid(self.pyramid(self.before_pyramid(maps[-1])))
        lateral = self.lateral(maps[self.first_coarse_block])
        fine = self.top_down(torch.cat([lateral, self.upward(coarse)], 1))
        coarse = self.bottom_up(torch.cat([self.downward(fine), coarse], 1))
        return self.head32(coarse), self.head16(fine)


def build(width: float = 1.0, keep: float | None = None) -> nn.Module:
    layout = Layout().widened(width)
    return Ecsmv3Yolo(layout if keep is None else layout.pruned(keep))


def _bottleneck(inputs: int, block: Block, layout: Layout) -> Bottleneck:
    activation: Activation = nn.Hardswish if block.hard_swish else nn.ReLU
    channels = block.hidden or inputs
    filters: OrderedDict[str, nn.Module] = OrderedDict()
    kernel = block.kernel
    if layout.split_kernels and kernel == 5:
        filters["first_half"] = depthwise(channels, None)
        kernel = 3
    filters["depthwise"] = depthwise(channels, activation, kernel=kernel, stride=block.stride)
    if block.attention:
        filters["attention"] = attention(layout.attention, channels, block.unpruned_hidden or channels)
    built = Bottleneck(inputs, block.hidden, block.outputs, activation, nn.Sequential(filters), block.stride)
    built.residual &= block.shortcut
    return built


def _separable(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    spatial = depthwise(inputs, nn.ReLU6, stride=stride)
    return nn.Sequential(OrderedDict(depthwise=spatial, pointwise=conv_norm(inputs, outputs, nn.ReLU6)))


def _alternating(inputs: int, widths: Sequence[int]) -> nn.Sequential:
    """YOLOv4's run of 1x1 and 3x3 convolutions in turn, with the 3x3 made separable."""
    layers = nn.Sequential()
    for index, outputs in enumerate(widths):
        layers.append(_separable(inputs, outputs) if index % 2 else conv_norm(inputs, outputs, nn.ReLU6))
        inputs = outputs
    return layers


def _head(inputs: int, hidden: int, classes: int) -> nn.Sequential:
    return nn.Sequential(_separable(inputs, hidden), nn.Conv2d(hidden, ANCHORS_PER_HEAD * (5 + classes), 1))
