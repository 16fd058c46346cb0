"""Convolves a pending depth-to-space where it lies, with each phase of the stride in channels of its own."""

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import MAX_VALUES
from accelc.compiler.frontend.values import Value
from accelc.golden.graph import Array, Axis, Window
from accelc.hw.architecture import ARRAY_INPUTS

# Rough costs on the default architecture. They choose between two ways that compute the same.
ARRAY_OUTPUTS = 24
INTERLEAVING_CYCLES = 0.8
"""For each value."""


def interleaved(phases: Value, down: int, across: int) -> Value:
    """The image whose channel c, in phase (p, q), is channel (c * down + p) * across + q of `phases`."""
    count, height, width = phases.shape
    channels = count // (down * across)
    spread = phases.reshaped((channels, down, across, height, width)).transposed((0, 3, 1, 4, 2))
    return spread.reshaped((1, channels, height * down, width * across))


def phase_channels(x: Value) -> Array | None:
    """[channels, down, across]: which channel of its tensor each phase of an image is, if it is one."""
    _, height, width = x.tensor.shape
    if not x.is_whole or len(x.shape) != 4 or x.shape[0] > 1 or x.shape[2:] == (height, width):
        return None
    if x.shape[2] % height or x.shape[3] % width:
        return None
    phases = (
        x.positions().reshape(x.shape[1], height, -1, width, x.shape[3] // width).transpose(0, 2, 4, 1, 3)
    )
    channels = phases[..., 0, 0] // (height * width)
    return channels if np.array_equal(phases, x.tensor.positions()[channels]) else None


def coarse_taps(axis: Axis, period: int) -> tuple[Axis, Array]:
    """The window over blocks, and a matrix [output phase, tap, input phase, its tap] of 0 and 1."""
    phase, tap = np.indices((period, axis.kernel))
    shifts, read = np.divmod(phase + tap * axis.dilation - axis.pad, period)
    places = np.zeros((period, axis.kernel, period, np.ptp(shifts) + 1), np.float32)
    places[phase, tap, read, shifts - shifts.min()] = 1
    return Axis(places.shape[-1], pad=-int(shifts.min())), places


def array_cycles(outputs: int, inputs: int, window: Window) -> float:
    return -(-outputs // ARRAY_OUTPUTS) * inputs * window.taps / ARRAY_INPUTS


def conv_by_phases(builder: Builder, x: Value, weights: Array, bias: Array, window: Window) -> Value | None:
    """For a convolution that keeps the size, if it narrows enough to be worth its added zero weights."""
    channels = phase_channels(x)
    if channels is None or any(axis.stride > 1 for axis in window):
        return None
    (inputs, down, across), outputs = channels.shape, len(weights)
    (rows, row_taps), (columns, column_taps) = map(coarse_taps, window, (down, across))
    coarse, phases = Window(rows, columns), down * across
    added = array_cycles(outputs * phases, inputs, coarse) - array_cycles(outputs, inputs, window)
    if added > INTERLEAVING_CYCLES * (inputs - outputs):
        return None
    if outputs * phases * channels.size * coarse.taps > MAX_VALUES:
        return None
    spread = np.einsum("oirc,prsa,qctb->opqistab", weights, row_taps, column_taps, optimize=True)
    spread = spread.reshape(-1, channels.size, rows.kernel, columns.kernel)[:, np.argsort(channels.ravel())]
    result = builder.conv(x.tensor, spread, x.tensor.shape[1:], coarse, bias.repeat(phases))
    return interleaved(Value(result, result.shape), down, across)
