"""Tensors that do not depend on the input. The hardware has none, so layers compute them from a bias."""

from collections.abc import Sequence

import numpy as np

from accelc.compiler.frontend.builder import ONE_TAP, Builder
from accelc.compiler.frontend.limits import Limit
from accelc.compiler.frontend.values import Tensor
from accelc.golden.graph import Array, Axis, Multiply, Upsample, Window

MAX_ROWS = 4096
MAX_PRODUCTS = 1 << 24
SIMPLE_CONSTANT = Limit(
    f"a constant that differs between pixels must have at most {MAX_ROWS:,} distinct rows, "
    f"and at most {MAX_PRODUCTS:,} distinct rows times pixels"
)


def upsample(builder: Builder, source: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(size) == source.shape[1:]:
        return source
    return builder.add(Upsample, [source], (source.shape.channels, *size))


def spread(builder: Builder, vector: Tensor, weights: Array) -> Tensor:
    """The map whose pixel (y, x) is weights[:, :, y, x] times a [channels, 1, 1] tensor."""
    size = weights.shape[2:]
    window = Window(*(Axis(length, pad=length - 1) for length in size))
    return builder.conv(vector, weights[:, :, ::-1, ::-1], size, window)


def distinct(arrays: Array) -> tuple[Array, Array]:
    """The distinct entries along the first axis, and which of them each entry is."""
    numbers: dict[bytes, int] = {}
    which = np.array([numbers.setdefault(entry.tobytes(), len(numbers)) for entry in arrays])
    return arrays[np.unique(which, return_index=True)[1]], which


def constant_map(builder: Builder, anchor: Tensor, planes: Array) -> Tensor:
    """A tensor that holds `planes`. Its first layer reads `anchor`, any tensor, with weights of zero.

    Each distinct row of a plane is one product: that row, times a column of ones where the plane has it.
    """

    def vector(values: Array) -> Tensor:
        return builder.conv(
            anchor, np.zeros((len(values), anchor.shape.channels, 1, 1)), (1, 1), ONE_TAP, values
        )

    size = planes.shape[1:]
    if (planes == planes[:, :1, :1]).all():
        return upsample(builder, vector(planes[:, 0, 0]), size)
    patterns, pattern_of = distinct(planes)
    for lines in (patterns[:, :1], patterns[:, :, :1]):
        if (patterns == lines).all():
            return upsample(builder, spread(builder, vector(np.ones(1)), lines[pattern_of, None]), size)
    rows, columns, owners = [], [], []
    for number, pattern in enumerate(patterns):
        lines, line_of = distinct(pattern)
        for index in np.flatnonzero(lines.any(1)):
            rows.append(lines[index])
            columns.append(line_of == index)
            owners.append(pattern_of == number)
        SIMPLE_CONSTANT.require(len(rows) <= MAX_ROWS and len(rows) * pattern.size <= MAX_PRODUCTS)
    one = vector(np.ones(1))
    across = upsample(builder, spread(builder, one, np.array(rows)[:, None, None, :]), size)
    down = upsample(builder, spread(builder, one, np.array(columns)[:, None, :, None]), size)
    return builder.mix(builder.add(Multiply, [across, down], across.shape), np.array(owners).T)
