"""MSAM-YOLOv5: YOLOv5 with attention where its neck joins two maps, and separable convolutions after them."""

from collections import OrderedDict
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from accelc.models.channels import scale_channels
from accelc.models.decoders import BOX_FIELDS
from accelc.models.ecsmv3_attention import Cbam
from accelc.models.layers import depthwise
from accelc.models.narrowing import Shapes, narrow
from accelc.models.shape_options import YOLOV5_SCALES
from accelc.models.yolo_blocks import C3, Sppf, conv_silu

ANCHORS_PER_HEAD = 3
LARGE_CHANNELS = (64, 128, 256, 512, 1024)
"""Of size l, at strides 2 to 32."""
STAGE_DEPTHS = (1, 2, 3, 1)
"""Bottlenecks at strides 4 to 32, in units of the layout's depth."""


@dataclass(frozen=True)
class Layout:
    classes: int = 3
    width: float = 0.25
    depth: int = 1
    shapes: Shapes = field(default_factory=dict)
    """Of a pruned network's layers."""


def separable(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    """Equation 11: a filter for each channel, then a 1x1 convolution."""
    if kernel == 1:
        return conv_silu(inputs, outputs)
    filters = depthwise(inputs, nn.SiLU, kernel=kernel, stride=stride)
    return nn.Sequential(OrderedDict(depthwise=filters, pointwise=conv_silu(inputs, outputs)))


class Msam(nn.Module):
    """Equations 8 and 9: attention on the sum of two maps shares each value's weight between them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels, self.attention = channels, Cbam(channels, channels)

    def forward(self, shallow: Tensor, deep: Tensor) -> Tensor:
        share = torch.sigmoid(self.attention(shallow + deep))
        return torch.cat([shallow * share, deep * (1 - share)], 1)


class Fusion(nn.Module):
    def __init__(self, channels: int, outputs: int, depth: int) -> None:
        super().__init__()
        self.join = Msam(channels)
        self.mix = C3(2 * channels, outputs, depth, shortcut=False, conv=separable)

    def forward(self, shallow: Tensor, deep: Tensor) -> Tensor:
        mixed: Tensor = self.mix(self.join(shallow, deep))
        return mixed


class MsamYolov5(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        widths = [scale_channels(channels, layout.width) for channels in LARGE_CHANNELS]
        self.stem = conv_silu(3, widths[0])
        self.stem.conv = nn.Conv2d(3, widths[0], 6, 2, 2, bias=False)
        self.stages = nn.ModuleList(
            nn.Sequential(conv_silu(inputs, outputs, 3, 2), C3(outputs, outputs, units * layout.depth))
            for inputs, outputs, units in zip(widths, widths[1:], STAGE_DEPTHS, strict=False)
        )
        fine, middle, coarse = widths[2:]
        self.pyramid, self.upsample = Sppf(coarse), nn.Upsample(scale_factor=2)
        self.reduce32, self.top_down16 = conv_silu(coarse, middle), Fusion(middle, middle, layout.depth)
        self.reduce16, self.top_down8 = conv_silu(middle, fine), Fusion(fine, fine, layout.depth)
        self.shrink8, self.bottom_up16 = separable(fine, fine, 3, 2), Fusion(fine, middle, layout.depth)
        self.shrink16, self.bottom_up32 = (
            separable(middle, middle, 3, 2),
            Fusion(middle, coarse, layout.depth),
        )
        self.predictors = nn.ModuleList(
            nn.Conv2d(channels, ANCHORS_PER_HEAD * (BOX_FIELDS + layout.classes), 1)
            for channels in widths[2:]
        )
        narrow(self, layout.shapes)
        for join in self.modules():
            if isinstance(join, Msam):
                join.attention.kept_share = join.attention.squeeze.in_channels / join.channels

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        maps = [self.stem(image)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        side32 = self.reduce32(self.pyramid(maps[4]))
        side16 = self.reduce16(self.top_down16(maps[3], self.upsample(side32)))
        fine = self.top_down8(maps[2], self.upsample(side16))
        middle = self.bottom_up16(self.shrink8(fine), side16)
        coarse = self.bottom_up32(self.shrink16(middle), side32)
        return tuple(
            predict(own) for predict, own in zip(self.predictors, (fine, middle, coarse), strict=True)
        )


def build(width: float = 1.0, scale: str = "n", classes: int = Layout.classes) -> MsamYolov5:
    share, depth = YOLOV5_SCALES[scale]
    return MsamYolov5(Layout(classes, width * share, depth))
