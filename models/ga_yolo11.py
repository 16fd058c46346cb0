"""GA-YOLOv11: YOLO11n with GhostConv in its backbone, and GAM before its last strided convolution."""

import torch
from torch import Tensor, nn

from accelc.models.layers import conv_norm, depthwise
from accelc.models.yolo11 import Backbone, Layout, PathAggregation, Yolo11
from accelc.models.yolo_blocks import conv_silu

PUBLISHED_CLASSES = 9
REDUCTION = 16
SPATIAL_KERNEL = 7


class GhostConv(nn.Module):
    """Equations 1 and 2 with s = 2: half of the outputs are convolved, and each has one cheap ghost."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.intrinsic = conv_silu(inputs, outputs // 2, kernel, stride)
        self.cheap = depthwise(outputs // 2, nn.SiLU)

    def forward(self, features: Tensor) -> Tensor:
        intrinsic = self.intrinsic(features)
        return torch.cat([intrinsic, self.cheap(intrinsic)], 1)


class Gam(nn.Module):
    """Equations 5 and 6. An MLP over the channels of each pixel is a pair of 1x1 convolutions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(1, channels // REDUCTION)
        self.channel = nn.Sequential(
            nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1)
        )
        self.spatial = nn.Sequential(
            conv_norm(channels, hidden, nn.ReLU, kernel=SPATIAL_KERNEL),
            conv_norm(hidden, channels, None, kernel=SPATIAL_KERNEL),
        )

    def forward(self, features: Tensor) -> Tensor:
        gated = features * torch.sigmoid(self.channel(features))
        return gated * torch.sigmoid(self.spatial(gated))


class GaYolo11(Yolo11):
    def parts(self) -> tuple[Backbone, nn.Module]:
        widths = self.layout.widths
        return Backbone(widths, light=GhostConv), PathAggregation(widths, Gam(widths.at16))


def build(width: float = 1.0) -> GaYolo11:
    return GaYolo11(Layout(PUBLISHED_CLASSES, width))
