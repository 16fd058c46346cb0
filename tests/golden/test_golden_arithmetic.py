"""The vectorized model against docs/arithmetic.md, spelled out one value at a time in Python integers."""

import itertools

import numpy as np
import pytest

from accelc.golden import windows
from accelc.golden.accumulators import accumulate
from accelc.golden.graph import (
    Add,
    Axis,
    Conv,
    Depthwise,
    MaxPool,
    Multiply,
    OutputStage,
    Shape,
    Warp,
    Window,
    WinogradConv,
)
from accelc.golden.output_stage import finish
from accelc.golden.winograd import transform_weights


@pytest.fixture(params=range(12))
def rng(request, monkeypatch):
    if request.param % 2:
        monkeypatch.setattr(windows, "PIECE_VALUES", 7)
        monkeypatch.setattr("accelc.golden.accumulators.MIN_PRODUCT_PIXELS", 1)
    return np.random.default_rng(request.param)


def words(rng, *shape):
    return rng.integers(-32767, 32768, shape).astype(np.int16)


def size(rng):
    return rng.integers(1, 7, 2).tolist()


def layer(kind, shape, **fields):
    return kind(name="y", sources=("x",), shape=Shape(*shape), bias=np.zeros(shape[0]), **fields)


def random_window(rng):
    return Window(*(Axis(*rng.integers(1, 4, 3).tolist(), int(rng.integers(-2, 6))) for _ in range(2)))


def pixel(x, channel, row, column, padding=0):
    inside = 0 <= row < x.shape[1] and 0 <= column < x.shape[2]
    return int(x[channel, row, column]) if inside else padding


def window_values(x, window, channel, row, column, padding=0):
    rows, columns = (
        [at * axis.stride - axis.pad + tap * axis.dilation for tap in range(axis.kernel)]
        for at, axis in zip((row, column), window, strict=True)
    )
    return np.array([[pixel(x, channel, r, c, padding) for c in columns] for r in rows])


def assert_each(op, sources, expected):
    table = [expected(*index) for index in np.ndindex(op.shape)]
    np.testing.assert_array_equal(accumulate(op, sources), np.reshape(table, op.shape))


def test_conv(rng):
    window, x = random_window(rng), words(rng, 3, *size(rng))
    weights = words(rng, 2, 3, window.rows.kernel, window.columns.kernel)
    op = layer(Conv, (2, *size(rng)), weights=weights, window=window)
    assert_each(
        op, [x], lambda o, r, c: np.sum([weights[o, i] * window_values(x, window, i, r, c) for i in range(3)])
    )


@pytest.mark.parametrize("shared", [False, True])
def test_depthwise(rng, shared):
    window, x = random_window(rng), words(rng, 3, *size(rng))
    weights = words(rng, 3, 1, 1) if shared else words(rng, 3, window.rows.kernel, window.columns.kernel)
    op = layer(Depthwise, (3, *size(rng)), weights=weights, window=window)
    assert_each(op, [x], lambda o, r, c: np.sum(weights[o] * window_values(x, window, o, r, c)))


def test_max_pool(rng):
    window, x = random_window(rng), words(rng, 3, *size(rng))
    op = layer(MaxPool, (3, *size(rng)), window=window)
    assert_each(op, [x], lambda o, r, c: window_values(x, window, o, r, c, -32768).max())


def test_add_and_multiply(rng):
    shape = (3, *size(rng))
    a, b, gate, weights = words(rng, *shape), words(rng, *shape), words(rng, 3, 1, 1), words(rng, 3, 2)
    assert_each(layer(Add, shape, weights=weights), [a, b], lambda *i: weights[i[0]] @ [int(a[i]), int(b[i])])
    assert_each(layer(Multiply, shape), [a, b], lambda *i: int(a[i]) * int(b[i]))
    assert_each(layer(Multiply, shape), [a, gate], lambda *i: int(a[i]) * gate[i[0]].item())


def test_winograd(rng):
    x, weights, pad = words(rng, 3, *size(rng)), words(rng, 2, 3, 4, 4), size(rng)
    pad = [value % 3 for value in pad]
    tiling = Window(*(Axis(4, 2, 1, before) for before in pad))

    def spread(d):
        return np.array([d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]])

    def gather(m):
        return np.array([m[0] + m[1] + m[2], m[1] - m[2] - m[3]])

    def expected(output, row, column):
        v = np.array(
            [spread(spread(window_values(x, tiling, i, row // 2, column // 2)).T).T for i in range(3)]
        )
        m = (weights[output] * (v >> 1 | v & 1)).sum(axis=0)
        return gather(gather(m).T).T[row % 2, column % 2]

    window = Window(*(Axis(3, 1, 1, before) for before in pad))
    assert_each(layer(WinogradConv, (2, *size(rng)), weights=weights, window=window), [x], expected)


def test_winograd_is_half_the_direct_sum_where_nothing_rounds(rng):
    x, weights = words(rng, 3, *size(rng)) & ~1, words(rng, 2, 3, 3, 3) // 16 * 4
    shape, window = (2, *x.shape[1:]), Window(Axis(3, pad=1), Axis(3, pad=1))
    direct = accumulate(layer(Conv, shape, weights=weights, window=window), [x])
    fast = accumulate(layer(WinogradConv, shape, weights=transform_weights(weights), window=window), [x])
    np.testing.assert_array_equal(2 * fast, direct)


@pytest.mark.parametrize("clamp", [False, True])
def test_warp(rng, clamp):
    x, theta = words(rng, 2, *size(rng)), words(rng, 6, 1, 1)
    offsets, shifts = rng.integers(-1 << 19, 1 << 20, 6), rng.integers(0, 5, 6)
    k = [int(o) + (int(t) << int(s)) for o, t, s in zip(offsets, theta.ravel(), shifts, strict=True)]

    def neighbours(coordinate, length):
        if clamp:
            coordinate = min(max(coordinate, 0), length - 1 << 20)
        fraction = coordinate >> 6 & 16383
        return (coordinate >> 20, 16384 - fraction), ((coordinate >> 20) + 1, fraction)

    def expected(channel, row, column):
        xs = neighbours(k[0] * column + k[1] * row + k[2], x.shape[2])
        ys = neighbours(k[3] * column + k[4] * row + k[5], x.shape[1])
        return sum(
            (wx * wy + 512 >> 10) * pixel(x, channel, r, c) for (c, wx), (r, wy) in itertools.product(xs, ys)
        )

    assert_each(
        layer(Warp, (2, *size(rng)), offsets=offsets, shifts=shifts, clamp=clamp), [x, theta], expected
    )


@pytest.mark.parametrize("with_table", [False, True])
def test_output_stage(rng, with_table):
    channels = 64
    sums = rng.integers(-1 << 40, 1 << 40, (channels, 20)) >> rng.integers(0, 30, (channels, 20))
    bias = rng.integers(-1 << 24, 1 << 24, channels)
    table = np.stack([rng.integers(-1 << 19, 1 << 19, 512), rng.integers(-1 << 13, 1 << 13, 512)], axis=1)
    low, high = sorted((rng.integers(-1 << 23, 1 << 23, 2) >> rng.integers(0, 8)).tolist())
    pre, post = rng.integers(0, 32, channels), rng.integers(0, 16, channels)

    def unsaturated(channel, position):
        v = min(
            max(int(sums[channel, position] + bias[channel]) >> int(pre[channel]), -1 << 23), (1 << 23) - 1
        )
        y = min(max(v, low), high)
        if with_table:
            u = min(max(v, -65536), 65535) + 65536
            base, delta = table[u >> 8].tolist()
            y += base + (delta * (u & 255) + 128 >> 8)
        return y + (1 << int(post[channel]) >> 1) >> int(post[channel])

    expected = np.reshape([unsaturated(*index) for index in np.ndindex(sums.shape)], sums.shape)
    result, saturations = finish(sums, bias, OutputStage(pre, post, low, high, table if with_table else None))
    np.testing.assert_array_equal(result, expected.clip(-32768, 32767))
    assert saturations == np.count_nonzero(result != expected)
