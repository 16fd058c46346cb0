"""YOLOv3-tiny (Redmon and Farhadi 2018), up to its two raw heads."""

from typing import Any

import torch
from torch import Tensor, nn

from accelc.models.channels import scale_channels
from accelc.models.layers import conv_norm

ANCHORS_PER_HEAD = 3
LEAKY_SLOPE = 0.1


class SameSizePool(nn.Module):
    """Darknet's 2x2 max-pool of stride 1, which pads only below and to the right."""

    def forward(self, features: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            # ONNX can say in one node what torch cannot.
            window: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [1, 1], "pads": [0, 0, 1, 1]}
            return torch.onnx.ops.symbolic(
                "MaxPool", [features], window, dtype=features.dtype, shape=features.shape
            )
        return nn.functional.max_pool2d(features, 2, 1, padding=1)[:, :, 1:, 1:]


class Yolov3Tiny(nn.Module):
    def __init__(self, width: float = 1.0, classes: int = 80) -> None:
        super().__init__()
        c16, c32, c64, c128, c256, c512, c1024 = (scale_channels(16 << step, width) for step in range(7))
        predictions = ANCHORS_PER_HEAD * (5 + classes)

        def conv(inputs: int, outputs: int, kernel: int) -> nn.Module:
            return conv_norm(inputs, outputs, lambda: nn.LeakyReLU(LEAKY_SLOPE), kernel=kernel)

        self.to_stride16 = nn.Sequential(conv(3, c16, 3))
        for inputs, outputs in ((c16, c32), (c32, c64), (c64, c128), (c128, c256)):
            self.to_stride16.extend([nn.MaxPool2d(2), conv(inputs, outputs, 3)])
        self.to_stride32 = nn.Sequential(
            nn.MaxPool2d(2), conv(c256, c512, 3), SameSizePool(), conv(c512, c1024, 3), conv(c1024, c256, 1)
        )
        self.head32 = nn.Sequential(conv(c256, c512, 3), nn.Conv2d(c512, predictions, 1))
        self.upward = nn.Sequential(conv(c256, c128, 1), nn.Upsample(scale_factor=2))
        self.head16 = nn.Sequential(conv(c128 + c256, c256, 3), nn.Conv2d(c256, predictions, 1))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.to_stride16(image)
        coarse = self.to_stride32(fine)
        return self.head32(coarse), self.head16(torch.cat([self.upward(coarse), fine], 1))


def build(width: float = 1.0) -> nn.Module:
    return Yolov3Tiny(width)
