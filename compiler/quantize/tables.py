"""Activation tables."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from accelc.compiler.quantize.scaling import bits_to_fit, scale, to_integers
from accelc.golden.activations import activate
from accelc.golden.graph import Activation, Array
from accelc.golden.output_stage import (
    LINEAR_BITS,
    MANTISSA_BITS,
    SEGMENT_LENGTH,
    SEGMENTS,
    TABLE_REACH,
    WORD_MAX,
)
from accelc.golden.widths import TABLE_BASE_BITS, TABLE_DELTA_BITS

BASE_MAX = (1 << TABLE_BASE_BITS - 1) - 1
DELTA_MAX = (1 << TABLE_DELTA_BITS - 1) - 1
STEEP_SPARE_BITS = 2
FLAT = 2.0**-17
"""A function that moves by less than this beyond the table is as good as constant there."""


def _lines(function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Each segment's least-squares line: its mean, and its rise."""
    values = function(np.arange(-TABLE_REACH, TABLE_REACH, dtype=np.float64)).reshape(
        SEGMENTS, SEGMENT_LENGTH
    )
    centred = np.arange(SEGMENT_LENGTH) - (SEGMENT_LENGTH - 1) / 2
    return values.mean(axis=1), SEGMENT_LENGTH * (values @ centred) / (centred @ centred)


def _table(means: Array, rises: Array, bits: int = 0) -> Array:
    deltas = to_integers(rises, bits)
    bases = to_integers(means * scale(bits) - deltas * (SEGMENT_LENGTH - 1) / (2 * SEGMENT_LENGTH), 0)
    table = np.stack([bases, deltas], axis=1)
    table.flags.writeable = False
    return table


def _remainder(activation: Activation, x: Array, less_relu: bool) -> Array:
    return activate(activation, x) - (np.maximum(x, 0) if less_relu else 0)


@lru_cache(maxsize=64)
def natural_bits(activation: Activation, less_relu: bool) -> int | None:
    """The most input fraction bits at which the table spans all of the function's change, if any do."""
    distances = scale(np.arange(-40, 41))
    sides = _remainder(activation, np.stack([-distances, distances]), less_relu)
    moving = np.flatnonzero((np.abs(sides - sides[:, -1:]) > FLAT).any(axis=0))
    settled = moving[-1] + 1 if moving.size else 0
    return int(bits_to_fit(distances[settled], TABLE_REACH)) if settled < len(distances) - 1 else None


@lru_cache(maxsize=64)
def table_beside_relu(activation: Activation, bits: int) -> Array:
    """The activation less ReLU. Input and output have `bits` fraction bits."""
    return _table(*_lines(lambda wide: _remainder(activation, wide * scale(-bits), True)), bits)


@lru_cache(maxsize=64)
def whole_table(activation: Activation, input_bits: int, most_bits: int) -> tuple[Array, int]:
    """The activation itself, and the fraction bits of the table's values: as many as its fields hold."""
    means, rises = _lines(lambda wide: activate(activation, wide * scale(-input_bits)))
    bits = min(_bits_for(means, rises), most_bits)
    return _table(means, rises, bits), bits


def _bits_for(means: Array, rises: Array) -> int:
    highest = (np.abs(means) + np.abs(rises) / 2).max()
    return int(min(bits_to_fit(highest, BASE_MAX - 1), bits_to_fit(np.abs(rises).max(), DELTA_MAX)))


def _expanded(positions: Array) -> Array:
    """The middle of the wide values that compand to each position."""
    octave, mantissa = np.divmod(np.where(positions < 0, -1 - positions, positions), 1 << MANTISSA_BITS)
    step = scale(LINEAR_BITS - MANTISSA_BITS + np.maximum(octave - 1, 0))
    size = (mantissa + (octave > 0) * (1 << MANTISSA_BITS)) * step + np.maximum(step - 1, 0) / 2
    return np.where(positions < 0, -1 - size, size)


@lru_cache(maxsize=64)
@np.errstate(all="ignore")
def steep_table(
    activation: Activation, input_bits: int, word_bits: int, companded: bool
) -> tuple[Array, int]:
    """As `whole_table`, for a function that leaves the word's range: it stops just outside, to be counted."""
    limit = (WORD_MAX + 2) * scale(-word_bits)

    def function(positions: Array) -> Array:
        values = activate(activation, (_expanded(positions) if companded else positions) * scale(-input_bits))
        # Rounding can take the input of a root or a logarithm below zero.
        at_zero = activate(activation, np.zeros(1))
        return np.asarray(np.clip(np.where(np.isnan(values), at_zero, values), -limit, limit))

    means, rises = _lines(function)
    if companded:
        # No line follows a pole through the first octave, which the input's format keeps clear of.
        first_octave = (
            np.abs(_expanded(np.arange(-TABLE_REACH, TABLE_REACH, SEGMENT_LENGTH))) <= 1 << LINEAR_BITS
        )
        steepest = max(np.abs(rises[~first_octave]).max(), DELTA_MAX * scale(-word_bits - STEEP_SPARE_BITS))
        rises = np.clip(rises, -steepest, steepest)
    bits = min(_bits_for(means, rises), word_bits + STEEP_SPARE_BITS)
    return _table(means, rises, bits), bits


def gain_table(gain: float) -> Array:
    """What to add to a wide value to multiply it by `gain`."""
    return _table(*_lines(lambda wide: (gain - 1) * wide))
