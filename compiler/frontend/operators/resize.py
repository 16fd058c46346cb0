"""Resize and Upsample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from accelc.compiler.frontend.inference import has_modes
from accelc.compiler.frontend.limits import Limit
from accelc.compiler.frontend.model import planes
from accelc.compiler.frontend.operators.arithmetic import add, multiply
from accelc.compiler.frontend.operators.rearrangement import run_on
from accelc.compiler.frontend.placement import arrange, settle, unfold
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import FILLED, Value
from accelc.errors import InputError
from accelc.golden.graph import Array, Warp

CROP = "tf_crop_and_resize"
COORDINATE_MODES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    CROP,
)

TWO_AXES = Limit("linear resizing must change at most two axes")
NO_FILTER = Limit("`antialias` must be 0 where an axis shrinks")
WHOLE_SIZES = Limit(
    "with `align_corners`, `scales` must give whole sizes, as onnx and onnxruntime disagree on other ones"
)


def coordinates(mode: str, size: int, length: int, scale: float, crop: Array) -> tuple[float, float]:
    """Output i of `length` lies at `step * i + start` among the `size` inputs."""
    if scale == 1 and mode != CROP:
        return 1, 0
    if mode in ("align_corners", CROP):
        first, last = crop * (size - 1)
        if length == 1:
            return 0, (first + last) / 2 if mode == CROP else 0
        return (last - first) / (length - 1), first
    start = {
        "asymmetric": 0,
        "tf_half_pixel_for_nn": 0.5 / scale,
        "half_pixel": 0.5 / scale - 0.5,
        "pytorch_half_pixel": 0.5 / scale - 0.5 if length > 1 else 0,
        "half_pixel_symmetric": 0.5 / scale - 0.5 + (size - length / scale) / 2,
    }[mode]
    return 1 / scale, start


@converts(
    "Resize",
    "Upsample",
    becomes="nearest: Upsample, and a strided copy unless the factors are whole. Linear: Warp",
    limits=(TWO_AXES, NO_FILTER, WHOLE_SIZES),
    choices={"mode": ("nearest", "linear", "bilinear"), "coordinate_transformation_mode": COORDINATE_MODES},
    delegated=("nearest_mode",),
    # With two taps, dropping the one outside the map is the same as repeating the edge.
    inert=("cubic_coeff_a", "exclude_outside"),
)
def resize(
    call: Call,
    *,
    mode: str = "nearest",
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    scales: Sequence[float] | None = None,
) -> Value:
    x = call.value()
    modern = has_modes(call.node, call.opset)
    placement = coordinate_transformation_mode if modern else "asymmetric"
    chosen = list(axes or range(len(x.shape)))
    factors = np.divide(call.shape, x.shape)
    given = scales or call.optional(2 if modern else 1)
    if given is not None:
        factors[chosen] = given
        if placement == "align_corners" and not np.allclose(factors * x.shape, call.shape, rtol=1e-6):
            raise InputError(f"{call.node}: {WHOLE_SIZES.text}. Export it with a size instead of a scale")
    elif keep_aspect_ratio_policy != "stretch":
        asked = call.constant(3) / np.array(x.shape)[chosen]
        factors[chosen] = asked.min() if keep_aspect_ratio_policy == "not_larger" else asked.max()
    if mode == "nearest":
        return nearest(call, extrapolation_value if placement == CROP else None)
    if call.shape == x.shape and placement != CROP:
        # As in onnxruntime, even if a scale is a little more than 1.
        return x
    NO_FILTER.require(not antialias or factors.min() >= 1)
    crops = np.tile([0.0, 1.0], (len(x.shape), 1))
    if placement == CROP:
        crops[chosen] = call.constant(1).reshape(2, -1).T
    lines = [coordinates(placement, *axis) for axis in zip(x.shape, call.shape, factors, crops, strict=True)]
    result = linear(call, lines)
    if placement != CROP:
        return result
    inside = np.ones((), bool)
    for (step, start), size, length in zip(lines, x.shape, call.shape, strict=True):
        at = np.float32(step * np.arange(length) + start)
        inside = np.logical_and.outer(inside, (at >= 0) & (at <= size - 1))
    return add(call.builder, multiply(call.builder, result, inside), extrapolation_value * ~inside)


def nearest(call: Call, fill: float | None) -> Value:
    """onnxruntime picks the pixels, since a tie goes whichever way its float arithmetic rounds."""
    x = unfold(call.builder, settle(call.builder, call.value()))
    (picks,) = run_on(call, x.positions(), {} if fill is None else {"extrapolation_value": float(FILLED)})
    return settle(call.builder, replace(x.picking(picks), fill=fill or 0))


def linear(call: Call, lines: list[tuple[float, float]]) -> Value:
    x = call.value()
    changed = [
        axis
        for axis, (size, length) in enumerate(zip(x.shape, call.shape, strict=True))
        if size > 1 and (size != length or not np.allclose(lines[axis], (1, 0)))
    ]
    TWO_AXES.require(len(changed) <= 2)
    if not changed:
        return x.broadcast(call.shape)
    if len(x.shape) < 3:
        x, lines = x.reshaped((1, 1, *x.shape)), [(1, 0), (1, 0), *lines]
        changed = [axis + 2 for axis in changed]
    rank = len(x.shape)
    # The other axis of the map is the last one unless the channels are.
    spare = [
        axis
        for axis in ((2, 1) if rank == 4 and 1 in changed else (rank - 1, rank - 2))
        if axis not in changed
    ]
    down, across = sorted([*changed, *spare][:2])
    order = [axis for axis in range(rank) if axis not in (down, across)] + [down, across]
    moved, full = x.transposed(order), (1, 1, *call.shape)[-rank:]
    shape = (*moved.shape[:-2], full[down], full[across])
    offsets = np.array([lines[across][0], 0, lines[across][1], 0, *lines[down]], np.float64)
    source = arrange(call.builder, moved, planes(moved.shape))
    warped = Value(call.builder.add(Warp, [source], planes(shape), offsets=offsets, clamp=True), shape)
    return warped.transposed(np.argsort(order).tolist()).broadcast(full).reshaped(call.shape)
