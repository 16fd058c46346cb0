"""SIRI-YOLO: YOLO11n with SCINet at its input, IRMB as its attention, and a RepGFPN neck."""

from typing import Any

import torch
from torch import Tensor, nn

from accelc.models.layers import depthwise
from accelc.models.reparameterization import Branches
from accelc.models.scinet import SciNet, brightness_switch
from accelc.models.yolo11 import Backbone, Layout, Levels, Widths, Yolo11
from accelc.models.yolo11_blocks import C3k2, attend, head_count
from accelc.models.yolo_blocks import conv_silu

PUBLISHED_CLASSES = 2
EXPANSION = 3


class Irmb(nn.Module):
    """An inverted residual block whose expansion reads attended pixels (Zhang et al. 2023)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden, self.heads = EXPANSION * channels, head_count(channels)
        self.norm = nn.BatchNorm2d(channels)
        self.embed = nn.Conv2d(channels, 2 * channels, 1)
        self.expand = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.SiLU())
        self.local = depthwise(hidden, nn.SiLU)
        self.project = nn.Conv2d(hidden, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        normalized, shape = self.norm(features), features.shape
        by_head = shape[0], self.heads, -1, shape[2] * shape[3]
        embedded, width = self.embed(normalized).reshape(by_head), shape[1] // self.heads
        queries, keys = embedded[:, :, :width], embedded[:, :, width:]
        expanded = self.expand(attend(queries, keys, normalized.reshape(by_head)).reshape(shape))
        refined: Tensor = features + self.project(expanded + self.local(expanded))
        return refined


class RepGfpn(nn.Module):
    """Each node fuses its own level with the levels above and below it."""

    def __init__(self, widths: Widths, *, folded: bool) -> None:
        super().__init__()
        *_, at8, at16, at32 = widths

        def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
            if kernel == 1:
                return conv_silu(inputs, outputs, kernel, stride)
            linear = nn.Conv2d(inputs, outputs, 3, padding=1) if folded else Branches(inputs, outputs)
            return nn.Sequential(linear, nn.SiLU())

        self.upsample = nn.Upsample(scale_factor=2)
        self.from_middle = conv_silu(at16, at8, 3, 2)
        self.inner32 = C3k2(at32 + at8, at16 // 2, at16, conv=conv)
        self.from_fine = conv_silu(at16, at8, 3, 2)
        self.inner16 = C3k2(2 * at16 + at8, at16 // 2, at16, conv=conv)
        self.out8 = C3k2(2 * at16, at8 // 2, at8, conv=conv)
        self.from8 = conv_silu(at8, at8, 3, 2)
        self.out16 = C3k2(at8 + at16, at16 // 2, at16, conv=conv)
        self.from_inner = conv_silu(at16, at8, 3, 2)
        self.from16 = conv_silu(at16, at16, 3, 2)
        self.out32 = C3k2(2 * at16 + at8, at32 // 2, at32, nested=True, conv=conv)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Levels:
        inner32 = self.inner32(torch.cat([coarse, self.from_middle(middle)], 1))
        inner16 = self.inner16(torch.cat([self.upsample(inner32), middle, self.from_fine(fine)], 1))
        out8 = self.out8(torch.cat([self.upsample(inner16), fine], 1))
        out16 = self.out16(torch.cat([self.from8(out8), inner16], 1))
        return out8, out16, self.out32(torch.cat([self.from16(out16), inner32, self.from_inner(inner16)], 1))


class SiriYolo(Yolo11):
    TRAINING_ONLY = ("enhancer.calibrator.",)
    """The start of the names of weights that an export lacks."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.enhancer = SciNet()

    def parts(self) -> tuple[Backbone, nn.Module]:
        return Backbone(self.layout.widths, Irmb), RepGfpn(self.layout.widths, folded=self.layout.folded)

    def forward(self, images: Tensor) -> Any:
        """In training, also SCINet's stages for the dark images."""
        found = super().forward(self.enhancer(images))
        if not self.training:
            return found
        return found, self.enhancer.stages(images[brightness_switch(images).flatten() < 1])


def build(width: float = 1.0) -> SiriYolo:
    return SiriYolo(Layout(PUBLISHED_CLASSES, width))
