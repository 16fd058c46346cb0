"""What calibration inputs make of each channel."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from accelc.errors import InputError
from accelc.golden.accumulators import Piece
from accelc.golden.activations import STEEP
from accelc.golden.graph import Array, Graph, Layer
from accelc.golden.reference import float_tensors


class Interval(NamedTuple):
    """Limits for each channel."""

    low: Array
    high: Array

    @property
    def magnitude(self) -> Array:
        return np.maximum(-self.low, self.high)


class Statistics(NamedTuple):
    """Each is [samples, channels]. For a layer they describe the biased sums, before the activation."""

    lows: Array
    highs: Array
    means: Array
    pixels: int
    peak: float
    """The largest size of a steep activation's result."""

    def pooled(self) -> "Statistics":
        """As of one channel that holds all the values."""
        lows, highs, means = self.lows.min(axis=1), self.highs.max(axis=1), self.means.mean(axis=1)
        pixels = self.pixels * self.lows.shape[1]
        return Statistics(lows[:, None], highs[:, None], means[:, None], pixels, self.peak)


def _measure_one(graph: Graph, sample: Mapping[str, Array]) -> dict[str, Array]:
    """For each input and layer, [4, channels]: the lowest value, the highest, the total and the peak."""
    layers = {op.name: op for op in graph.ops if isinstance(op, Layer)}
    found = {
        name: np.tile([[np.inf], [-np.inf], [0.0], [0.0]], shape.channels)
        for name, shape in graph.shapes.items()
        if name in layers or name in graph.inputs
    }

    def record(name: str, channels: slice, values: Array) -> None:
        low, high, total = found[name][:3, channels]
        np.minimum(low, values.min(axis=1), out=low)
        np.maximum(high, values.max(axis=1), out=high)
        total += values @ np.ones(values.shape[1], values.dtype)

    def observe(op: Layer, piece: Piece) -> None:
        record(op.name, piece.channels, piece.sums)

    single = {name: np.asarray(sample[name], np.float32) for name in graph.inputs}
    with np.errstate(all="ignore"):
        for name, values in float_tensors(graph, single, observe):
            if name in graph.inputs:
                record(name, slice(None), values.reshape(len(values), -1))
            elif name in layers and layers[name].activation.name in STEEP:
                found[name][3] = np.abs(values).max()
            if name in found and not np.isfinite(found[name]).all():
                raise InputError(
                    f"{name!r} is NaN or infinite on a calibration input: check the model's weights, and "
                    "that the inputs have the scale that it was trained on"
                )
    return found


def measure(graph: Graph, calibration: Iterable[Mapping[str, Array]]) -> dict[str, Statistics]:
    samples = [_measure_one(graph, sample) for sample in calibration]
    if not samples:
        raise InputError("calibration needs at least one input")
    statistics, shapes = {}, graph.shapes
    for name in samples[0]:
        lows, highs, totals, peaks = np.stack([sample[name] for sample in samples], axis=1)
        pixels = shapes[name].height * shapes[name].width
        statistics[name] = Statistics(lows, highs, totals / pixels, pixels, peaks.max())
    return statistics
