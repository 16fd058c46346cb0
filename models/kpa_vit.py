"""KPA-ViT: a classifier that attends to the whole image and to patches around its key points."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from accelc.golden.widths import BLOCK
from accelc.models.channels import scale_channels
from accelc.models.layers import conv_norm

PART_SIDE = 16
CHANNELS = 192
"""Whole passes of the array, which has 16 inputs and 24 outputs, and so is a head of 48."""
MLP_RATIO = 2
POSITION_SPREAD = 0.02


@dataclass(frozen=True)
class Layout:
    classes: int = 3
    rows: int = 14
    columns: int = 14
    """Of patches in the image, and so of key parts in the second input."""
    channels: int = CHANNELS
    heads: int = 4
    blocks: int = 1
    """Of each kind: self-attention, cross-attention and decision."""


class Embedding(nn.Module):
    """Equation 2, with the position embedding: a token for the shrunken image, then one for each part."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        factors = layout.rows, layout.columns
        self.shrink = nn.Conv2d(3, 3, factors, factors, bias=False)
        # It starts as a plain resize.
        self.shrink.weight = nn.Parameter(
            torch.eye(3)[..., None, None].repeat(1, 1, *factors) / math.prod(factors)
        )
        self.lift = nn.Conv2d(3, BLOCK, 1)
        self.patch = nn.Conv2d(BLOCK, layout.channels, PART_SIDE, PART_SIDE)
        self.positions = nn.Parameter(
            POSITION_SPREAD * torch.randn(1, 1 + math.prod(factors), layout.channels)
        )

    def _tokens(self, patches: Tensor) -> Tensor:
        embedded: Tensor = self.patch(self.lift(patches).relu())
        return embedded.flatten(2)

    def forward(self, image: Tensor, parts: Tensor) -> Tensor:
        # On a CPU, torch 2.13 gets a 16x16 convolution with one output pixel wrong in bfloat16.
        with torch.autocast("cuda" if image.is_cuda else "cpu", enabled=False):
            whole = self._tokens(self.shrink(image))
        tokens = torch.cat([whole, self._tokens(parts)], 2)
        return tokens.transpose(1, 2) + self.positions


class MultiHead(nn.Module):
    """Equations 3 and 5. Tokens are [batch, tokens, channels]."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (
            nn.Linear(channels, channels, bias=False) for _ in range(4)
        )

    def _by_head(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(*tokens.shape[:2], self.heads, -1).transpose(1, 2)

    def forward(self, asking: Tensor, answering: Tensor) -> Tensor:
        queries = self._by_head(self.query(asking))
        keys, values = self._by_head(self.key(answering)), self._by_head(self.value(answering))
        weights = (queries @ keys.transpose(2, 3) * keys.shape[3] ** -0.5).softmax(3)
        joined: Tensor = self.output((weights @ values).transpose(1, 2).flatten(2))
        return joined


class AttentionBlock(nn.Module):
    """MLP(L2Norm(tokens + MultiHead(asking, tokens, tokens))): equations 4, 6 and 7."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.attention = MultiHead(channels, heads)
        self.widen = nn.Linear(channels, MLP_RATIO * channels)
        self.narrow = nn.Linear(MLP_RATIO * channels, channels)

    def forward(self, asking: Tensor, tokens: Tensor) -> Tensor:
        unit = nn.functional.normalize(tokens + self.attention(asking, tokens), dim=2)
        # The factor belongs to the MLP's weights. Set apart, it lets them learn at the rate of all others.
        result: Tensor = self.narrow(nn.functional.gelu(self.widen(unit * unit.shape[2] ** 0.5)))
        return result


class KpaVit(nn.Module):
    """`parts` has the image's shape, and holds the key parts as tiles in reading order."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, self.embedding = layout, Embedding(layout)
        self.encoders, self.decoders, self.deciders = (
            nn.ModuleList(AttentionBlock(layout.channels, layout.heads) for _ in range(layout.blocks))
            for _ in range(3)
        )
        self.summary = conv_norm(layout.channels, layout.channels, nn.GELU)
        self.classify = nn.Linear(layout.channels, layout.classes)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                # No path bypasses the MLPs, so each layer must keep the size of what it is given.
                nn.init.normal_(layer.weight, std=layer.in_features**-0.5)

    def forward(self, image: Tensor, parts: Tensor) -> Tensor:
        tokens = embedded = self.embedding(image, parts)
        for block in self.encoders:
            tokens = block(tokens, tokens)
        for block in self.decoders:
            tokens = block(tokens, embedded)
        for block in self.deciders:
            tokens = block(tokens, tokens)
        means = tokens.mean(1).reshape(len(tokens), -1, 1, 1)
        logits: Tensor = self.classify(self.summary(means).flatten(1))
        return logits


def build(
    width: float = 1.0,
    size: tuple[int, int] = (224, 224),
    heads: int = Layout.heads,
    blocks: int = Layout.blocks,
    classes: int = Layout.classes,
) -> KpaVit:
    """Each head gets whole blocks of channels."""
    rows, columns = (side // PART_SIDE for side in size)
    return KpaVit(
        Layout(classes, rows, columns, heads * scale_channels(CHANNELS, width / heads), heads, blocks)
    )
