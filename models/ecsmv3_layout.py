"""The widths and kernels of an ECSMv3-YOLO as plain data, which pruning changes and a checkpoint stores."""

from dataclasses import dataclass, replace
from typing import Any

from accelc.models.channels import scale_channels

ATTENTIONS = ("ecsnet", "eca", "se", "cbam")
PUBLISHED_KEEP = 0.8
"""The `keep` that gives the size of the paper's pruned network."""


@dataclass(frozen=True)
class Block:
    """One bottleneck of the backbone."""

    kernel: int
    hidden: int | None
    """None where there is no expansion."""
    outputs: int
    stride: int = 1
    attention: bool = False
    hard_swish: bool = False
    shortcut: bool = True
    """Whether the input is added where the shapes agree. Pruning can make them agree by chance."""
    unpruned_hidden: int | None = None
    """Once a trained block has lost channels: the width that its attention was sized for."""


MOBILENETV3_LARGE = (
    Block(3, None, 16),
    Block(3, 64, 24, stride=2),
    Block(3, 72, 24),
    Block(5, 72, 40, stride=2, attention=True),
    Block(5, 120, 40, attention=True),
    Block(5, 120, 40, attention=True),
    Block(3, 240, 80, stride=2, hard_swish=True),
    Block(3, 200, 80, hard_swish=True),
    Block(3, 184, 80, hard_swish=True),
    Block(3, 184, 80, hard_swish=True),
    Block(3, 480, 112, attention=True, hard_swish=True),
    Block(3, 672, 112, attention=True, hard_swish=True),
    Block(5, 672, 160, stride=2, attention=True, hard_swish=True),
    Block(5, 960, 160, attention=True, hard_swish=True),
    Block(5, 960, 160, attention=True, hard_swish=True),
)
COARSE_PARTS = ("before_pyramid", "after_pyramid", "downward", "bottom_up", "head32")
FINE_PARTS = ("upward", "lateral", "top_down", "head16")


@dataclass(frozen=True)
class Layout:
    """Each part of the neck lists its layers' output channels. The defaults are the unpruned network's."""

    classes: int = 2
    split_kernels: bool = False
    """Two stacked 3x3 depthwise convolutions stand for each 5x5."""
    attention: str = "ecsnet"
    stem: int = 16
    blocks: tuple[Block, ...] = MOBILENETV3_LARGE
    before_pyramid: tuple[int, ...] = (512, 1024, 512)
    after_pyramid: tuple[int, ...] = (512, 1024, 512)
    upward: tuple[int, ...] = (256,)
    lateral: tuple[int, ...] = (256,)
    top_down: tuple[int, ...] = (256, 512, 256, 512, 256)
    downward: tuple[int, ...] = (512,)
    bottom_up: tuple[int, ...] = (512, 1024, 512, 1024, 512)
    head16: tuple[int, ...] = (512,)
    head32: tuple[int, ...] = (1024,)

    @staticmethod
    def from_fields(fields: dict[str, Any]) -> "Layout":
        """Undoes `dataclasses.asdict` and a trip through JSON."""
        plain = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
        layout: dict[str, Any] = plain | {"blocks": tuple(Block(**block) for block in fields["blocks"])}
        return Layout(**layout)

    def widened(self, factor: float) -> "Layout":
        """Scales every layer."""
        blocks = tuple(replace(block, outputs=scale_channels(block.outputs, factor)) for block in self.blocks)
        whole = replace(self, stem=scale_channels(self.stem, factor), blocks=blocks)
        return whole._scale_expansions(factor)._scale_parts(COARSE_PARTS + FINE_PARTS, factor)

    def pruned(self, keep: float) -> "Layout":
        """Keeps that share of the channels in the neck's coarse scale, which holds most of the parameters.

        Below PUBLISHED_KEEP, the fine scale and the backbone's expansions shrink in proportion.
        """
        elsewhere = min(1.0, keep / PUBLISHED_KEEP)
        narrowed = self._scale_expansions(elsewhere)._scale_parts(FINE_PARTS, elsewhere)
        return replace(narrowed._scale_parts(COARSE_PARTS, keep), split_kernels=True)

    def _scale_expansions(self, factor: float) -> "Layout":
        blocks = (
            replace(block, hidden=block.hidden and scale_channels(block.hidden, factor))
            for block in self.blocks
        )
        return replace(self, blocks=tuple(blocks))

    def _scale_parts(self, parts: tuple[str, ...], factor: float) -> "Layout":
        widths: dict[str, Any] = {
            part: tuple(scale_channels(channels, factor) for channels in getattr(self, part))
            for part in parts
        }
        return replace(self, **widths)
