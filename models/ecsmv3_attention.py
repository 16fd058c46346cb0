"""The four kinds of attention that the ECSMv3-YOLO paper compares."""

import math

import torch
from torch import Tensor, nn

from accelc.golden.widths import BLOCK

IDENTITY_TRANSFORM = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
CBAM_REDUCTION = 16
CBAM_KERNEL = 7


class SqueezeExcite(nn.Module):
    """MobileNetV3's own."""

    CHANNEL_AXES = {"squeeze.weight": 1, "excite.weight": 0, "excite.bias": 0}
    """For pruning: the axis of each tensor that runs along the channels."""

    def __init__(self, channels: int, unpruned: int) -> None:
        super().__init__()
        squeezed = math.ceil(unpruned / 4 / BLOCK) * BLOCK
        self.squeeze = nn.Conv2d(channels, squeezed, 1)
        self.excite = nn.Conv2d(squeezed, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        means = nn.functional.adaptive_avg_pool2d(features, 1)
        return features * nn.functional.hardsigmoid(self.excite(self.squeeze(means).relu()))


class Cbam(nn.Module):
    """A channel gate, then a spatial gate, each from a mean and a maximum (Woo et al. 2018)."""

    CHANNEL_AXES = {"squeeze.weight": 1, "excite.weight": 0}

    def __init__(self, channels: int, unpruned: int) -> None:
        super().__init__()
        squeezed = max(BLOCK, unpruned // CBAM_REDUCTION)
        self.squeeze = nn.Conv2d(channels, squeezed, 1, bias=False)
        self.excite = nn.Conv2d(squeezed, channels, 1, bias=False)
        self.spatial = nn.Conv2d(2, 1, CBAM_KERNEL, padding=CBAM_KERNEL // 2, bias=False)
        self.kept_share = channels / unpruned

    def forward(self, features: Tensor) -> Tensor:
        pooled = features.mean((2, 3), keepdim=True), features.amax((2, 3), keepdim=True)
        means, peaks = (self.squeeze(values).relu() for values in pooled)
        gated = features * torch.sigmoid(self.excite(means + peaks))
        # Channels that were pruned count as zeros.
        mean, peak = gated.mean(1, keepdim=True) * self.kept_share, gated.amax(1, keepdim=True).relu()
        return gated * torch.sigmoid(self.spatial(torch.cat([mean, peak], 1)))


class Eca(nn.Module):
    """Each channel's gate reads the means of its neighbours (Wang et al. 2020)."""

    CHANNEL_AXES = {"places": 0}
    places: Tensor

    def __init__(self, channels: int, unpruned: int) -> None:
        super().__init__()
        # ECA-Net's adaptive kernel with gamma = 2 and b = 1, raised to an odd size.
        span = int(math.log2(unpruned) + 1) // 2
        self.neighbours = nn.Conv1d(1, 1, span // 2 * 2 + 1, padding=span // 2, bias=False)
        self.unpruned = unpruned
        # Pruning must not give a channel new neighbours, so each remembers where it stood.
        self.register_buffer("places", torch.arange(channels))

    def gate(self, means: Tensor) -> Tensor:
        batch, channels, _, _ = means.shape
        row = means.view(batch, 1, channels)
        if channels == self.unpruned:
            mixed = self.neighbours(row)
        elif self.training:
            spread = row.new_zeros(batch, 1, self.unpruned).index_copy(2, self.places, row)
            mixed = self.neighbours(spread).index_select(2, self.places)
        else:
            mixed = nn.functional.conv2d(means, self._matrix()[:, :, None, None])
        return torch.sigmoid(mixed).view(batch, channels, 1, 1)

    def _matrix(self) -> Tensor:
        """The same mixing as one layer of constants, which costs the accelerator no more than before."""
        taps = nn.functional.pad(self.neighbours.weight.flatten(), (1, 1))
        return taps[(self.places - self.places[:, None] + len(taps) // 2).clamp(0, len(taps) - 1)]

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(nn.functional.adaptive_avg_pool2d(features, 1))


class EcsNet(Eca):
    """An ECA channel gate, then a spatial transformer that starts as the identity."""

    CHANNEL_AXES = Eca.CHANNEL_AXES | {"transform.weight": 1}

    def __init__(self, channels: int, unpruned: int) -> None:
        super().__init__(channels, unpruned)
        self.transform = nn.Conv2d(channels, len(IDENTITY_TRANSFORM), 1)
        self.transform.weight = nn.Parameter(torch.zeros_like(self.transform.weight))
        self.transform.bias = nn.Parameter(torch.tensor(IDENTITY_TRANSFORM))

    def forward(self, features: Tensor) -> Tensor:
        means = nn.functional.adaptive_avg_pool2d(features, 1)
        gate = self.gate(means)
        # bfloat16 is too coarse for coordinates.
        with torch.autocast("cuda" if features.is_cuda else "cpu", enabled=False):
            # The gate is constant over the map, so the gated means need no second pooling.
            theta = self.transform((means * gate).float()).view(-1, 2, 3)
            grid = nn.functional.affine_grid(theta, list(features.shape), align_corners=False)
            if self.training and features.is_cpu:
                return sample_pixels((features * gate).float(), grid).to(features.dtype)
            return nn.functional.grid_sample((features * gate).float(), grid, align_corners=False)


def sample_pixels(features: Tensor, grid: Tensor) -> Tensor:
    """Equals grid_sample. It moves all of a pixel's channels at once, which trains faster on a CPU."""
    batch, channels, height, width = features.shape
    sides = grid.new_tensor([width, height])[:, None]
    points = ((grid[..., None] + 1) * sides - 1) / 2
    taps = points.detach().floor() + grid.new_tensor([0, 1])
    fractions = points - taps[..., :1]
    across, down = (torch.cat([1 - fractions, fractions], -1) * ((taps >= 0) & (taps < sides))).unbind(3)
    columns, rows = taps.nan_to_num().clamp(min=0).minimum(sides - 1).long().unbind(3)
    rows = rows + torch.arange(batch).view(-1, 1, 1, 1) * height
    sampled = nn.functional.embedding_bag(
        (rows[..., None] * width + columns[..., None, :]).reshape(-1, 4),
        features.permute(0, 2, 3, 1).reshape(-1, channels),
        mode="sum",
        per_sample_weights=(down[..., None] * across[..., None, :]).reshape(-1, 4),
    )
    return sampled.view(batch, height, width, channels).permute(0, 3, 1, 2)


def attention(kind: str, channels: int, unpruned: int) -> nn.Module:
    return {"ecsnet": EcsNet, "eca": Eca, "se": SqueezeExcite, "cbam": Cbam}[kind](channels, unpruned)
