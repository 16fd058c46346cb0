"""YOLO11's own blocks: C3k2, and C2PSA with its attention."""

import torch
from torch import Tensor, nn

from accelc.golden.widths import BLOCK
from accelc.models.layers import conv_norm, depthwise
from accelc.models.yolo_blocks import C3, ConvMaker, Residual, conv_silu

HEAD_WIDTH = 64
"""The channels of one attention head."""
NESTED_DEPTH = 2


def input_width(block: nn.Module) -> int:
    """Read from its first layer, since pruning changes it."""
    return next(layer.in_channels for layer in block.modules() if isinstance(layer, nn.Conv2d))


class C3k2(nn.Module):
    """Two parts of `hidden` channels. The second also passes a bottleneck, or a C3k if `nested`."""

    def __init__(
        self, inputs: int, hidden: int, outputs: int, *, nested: bool = False, conv: ConvMaker = conv_silu
    ) -> None:
        super().__init__()
        self.enter = conv(inputs, 2 * hidden)
        self.inner = (
            C3(hidden, hidden, NESTED_DEPTH, kernel=3, conv=conv)
            if nested
            else Residual(hidden, hidden // 2, 3, conv=conv)
        )
        self.leave = conv(3 * hidden, outputs)

    def forward(self, features: Tensor) -> Tensor:
        parts = self.enter(features)
        joined: Tensor = self.leave(torch.cat([parts, self.inner(parts[:, -input_width(self.inner) :])], 1))
        return joined


def head_count(channels: int) -> int:
    """The most heads of at least HEAD_WIDTH channels whose halves are whole blocks, or else one."""
    counts = range(1, channels // HEAD_WIDTH + 1)
    return max((count for count in counts if channels % (2 * BLOCK * count) == 0), default=1)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Scaled dot-product attention. Each tensor is [batch, heads, channels, pixels]."""
    scores = queries.transpose(2, 3) @ keys * keys.shape[2] ** -0.5
    return values @ scores.softmax(3).transpose(2, 3)


class PositionAttention(nn.Module):
    """Self-attention between pixels. A depthwise filter of the values stands in for their positions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.heads = head_count(channels)
        self.key_width = channels // self.heads // 2
        self.embed = conv_norm(channels, 2 * channels, None)
        self.position = depthwise(channels, None)
        self.project = conv_norm(channels, channels, None)

    def forward(self, features: Tensor) -> Tensor:
        width, shape = self.key_width, features.shape
        embedded = self.embed(features).reshape(shape[0], self.heads, 4 * width, -1)
        # Slices, since `split` exports as a sequence of tensors.
        queries, keys = embedded[:, :, :width], embedded[:, :, width : 2 * width]
        values = embedded[:, :, 2 * width :]
        attended = attend(queries, keys, values).reshape(shape)
        projected: Tensor = self.project(attended + self.position(values.reshape(shape)))
        return projected


class PsaBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attention = PositionAttention(channels)
        self.feed_forward = nn.Sequential(
            conv_silu(channels, 2 * channels), conv_norm(2 * channels, channels, None)
        )

    def forward(self, features: Tensor) -> Tensor:
        attended = features + self.attention(features)
        refined: Tensor = attended + self.feed_forward(attended)
        return refined


class C2Psa(nn.Module):
    """Half of the channels pass `inner`, and half go round it."""

    def __init__(self, channels: int, inner: nn.Module, conv: ConvMaker = conv_silu) -> None:
        super().__init__()
        self.enter, self.inner, self.leave = conv(channels, channels), inner, conv(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        parts, split = self.enter(features), -input_width(self.inner)
        joined: Tensor = self.leave(torch.cat([parts[:, :split], self.inner(parts[:, split:])], 1))
        return joined
