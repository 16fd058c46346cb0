"""YOLO11n, in parts that SIRI-YOLO and GA-YOLOv11 rearrange."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from accelc.models.anchor_free import AnchorFreeHead
from accelc.models.channels import scale_channels
from accelc.models.narrowing import Shapes, narrow
from accelc.models.yolo11_blocks import C2Psa, C3k2, PsaBlock
from accelc.models.yolo_blocks import ConvMaker, Sppf, conv_silu

COCO_CLASSES = 80

Levels = tuple[Tensor, Tensor, Tensor]
"""Maps at strides 8, 16 and 32."""


class Widths(NamedTuple):
    """The channels at each stride."""

    at2: int = 16
    at4: int = 32
    at8: int = 64
    at16: int = 128
    at32: int = 256


@dataclass(frozen=True)
class Layout:
    classes: int
    width: float = 1.0
    narrowed: Shapes = field(default_factory=dict)
    """Empty until the network is pruned."""
    folded: bool = False
    """Parallel branches have become single convolutions."""

    @property
    def widths(self) -> Widths:
        return Widths(*(scale_channels(channels, self.width) for channels in Widths()))


class Backbone(nn.Module):
    def __init__(
        self, widths: Widths, attention: Callable[[int], nn.Module] = PsaBlock, light: ConvMaker = conv_silu
    ) -> None:
        """`light` makes the strided convolutions after the first, and those at stride 32."""
        super().__init__()
        at2, at4, at8, at16, at32 = widths
        self.stages = nn.ModuleList(
            [
                conv_silu(3, at2, 3, 2),
                nn.Sequential(light(at2, at4, 3, 2), C3k2(at4, at8 // 4, at8)),
                nn.Sequential(light(at8, at8, 3, 2), C3k2(at8, at16 // 4, at16)),
                nn.Sequential(light(at16, at16, 3, 2), C3k2(at16, at16 // 2, at16, nested=True)),
                nn.Sequential(
                    light(at16, at32, 3, 2),
                    C3k2(at32, at32 // 2, at32, nested=True, conv=light),
                    Sppf(at32, light),
                    C2Psa(at32, attention(at32 // 2), light),
                ),
            ]
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        maps = []
        for stage in self.stages:
            maps.append(features := stage(features))
        return maps[-3:]


class PathAggregation(nn.Module):
    """The neck: from the coarsest level to the finest, and back."""

    def __init__(self, widths: Widths, attention: nn.Module | None = None) -> None:
        """`attention` goes before the last strided convolution."""
        super().__init__()
        *_, at8, at16, at32 = widths
        self.upsample = nn.Upsample(scale_factor=2)
        self.inner16 = C3k2(at32 + at16, at16 // 2, at16)
        self.out8 = C3k2(2 * at16, at8 // 2, at8)
        self.from8 = conv_silu(at8, at8, 3, 2)
        self.out16 = C3k2(at8 + at16, at16 // 2, at16)
        self.attention = attention or nn.Identity()
        self.from16 = conv_silu(at16, at16, 3, 2)
        self.out32 = C3k2(at16 + at32, at32 // 2, at32, nested=True)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Levels:
        inner = self.inner16(torch.cat([self.upsample(coarse), middle], 1))
        out8 = self.out8(torch.cat([self.upsample(inner), fine], 1))
        out16 = self.attention(self.out16(torch.cat([self.from8(out8), inner], 1)))
        return out8, out16, self.out32(torch.cat([self.from16(out16), coarse], 1))


class Yolo11(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.backbone, self.neck = self.parts()
        self.head = AnchorFreeHead(layout.widths[-3:], layout.classes)
        narrow(self, layout.narrowed)

    def parts(self) -> tuple[Backbone, nn.Module]:
        """The backbone and the neck."""
        return Backbone(self.layout.widths), PathAggregation(self.layout.widths)

    def forward(self, images: Tensor) -> Any:
        return self.head(self.neck(*self.backbone(images)))


def build(width: float = 1.0) -> Yolo11:
    return Yolo11(Layout(COCO_CLASSES, width))
