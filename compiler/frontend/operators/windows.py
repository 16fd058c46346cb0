"""The attributes that convolutions and pools share."""

from collections.abc import Sequence

from accelc.compiler.frontend.limits import Limit
from accelc.golden.graph import Axis, Window

Sizes = Sequence[int] | None

PLANAR = Limit("the input must have one or two spatial axes")
ONE_PADDING = Limit("`pads` must be zero if there is an `auto_pad`")
# onnx starts such windows at the first pixel, and onnxruntime further in.
NO_GAP = Limit("with `auto_pad` SAME, the stride must not leave two or more pixels after the last window")
WINDOW_LIMITS = (PLANAR, ONE_PADDING, NO_GAP)
AUTO_PADS: dict[str, Sequence[object]] = {"auto_pad": ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")}


def sliding_axes(
    shape: Sequence[int], kernel: Sequence[int], strides: Sizes, dilations: Sizes, pads: Sizes, auto_pad: str
) -> tuple[list[Axis], list[int]]:
    """For each spatial axis of `shape`: its window, and the padding after the map."""
    PLANAR.require(len(shape) in (3, 4))
    axes, after = [], []
    for index, size in enumerate(shape[2:]):
        axis = Axis(kernel[index], strides[index] if strides else 1, dilations[index] if dilations else 1)
        before, behind = pads[index :: len(kernel)] if pads else (0, 0)
        if auto_pad != "NOTSET":
            ONE_PADDING.require(not before and not behind)
        if auto_pad.startswith("SAME"):
            total = (size - 1) // axis.stride * axis.stride + axis.extent - size
            NO_GAP.require(total > -2)
            total = max(0, total)
            before = (total + (auto_pad == "SAME_LOWER")) // 2
            behind = total - before
        axes.append(axis._replace(dilation=axis.dilation if axis.kernel > 1 else 1, pad=before))
        after.append(behind)
    return axes, after


def window_of(axes: Sequence[Axis]) -> Window:
    return Window(*axes) if len(axes) == 2 else Window(columns=axes[0])
