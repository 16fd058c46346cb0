"""Powers of two."""

import numpy as np
from numpy.typing import ArrayLike

from accelc.golden.graph import Array

MAX_FRACTION_BITS = 400
"""Stands for "any number" where a magnitude is zero. Three such scales still multiply within float64."""


def bits_to_fit(magnitude: ArrayLike, limit: float) -> Array:
    """The most fraction bits with which `magnitude` is at most `limit` steps."""
    _, exponent = np.frexp(
        limit / np.maximum(magnitude, np.ldexp(limit, -MAX_FRACTION_BITS), dtype=np.float64)
    )
    return np.asarray(exponent - 1, np.int64)


def scale(bits: ArrayLike) -> Array:
    return np.exp2(bits, dtype=np.float64)


def to_integers(values: ArrayLike, bits: ArrayLike) -> Array:
    return np.asarray(np.rint(np.multiply(values, scale(bits))), np.int64)
