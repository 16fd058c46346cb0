"""Which inputs set the formats, and which are held aside to judge them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from accelc.compiler.frontend.model import InputPort
from accelc.compiler.inputs.options import ImageOptions
from accelc.compiler.inputs.samples import (
    Samples,
    Source,
    as_path,
    generated_samples,
    open_samples,
    scaled_input,
)
from accelc.compiler.quantize import HEADROOMS
from accelc.compiler.quantize.statistics import Interval
from accelc.golden.graph import Graph

Ranges = Mapping[str, tuple[float, float]]

GENERATED_IMAGES = 30
# Trained networks answer photographs far more strongly than they answer these.
GENERATED_HEADROOMS = (1.5, 3.0, 6.0)
HELD_ASIDE = 3
# Of a large set, as many inputs are used as give this many layer values, within these counts.
VALUE_BUDGET = 10**9
FEWEST_USED, MOST_USED = 32, 1024


@dataclass(frozen=True)
class Calibration:
    samples: Samples
    held_aside: Samples
    """The same as `samples` if there is only one."""
    input_bounds: dict[str, Interval]
    """By tensor, where the inputs are pixels."""
    headrooms: tuple[float, ...]
    description: str


def _pixel_bounds(ports: tuple[InputPort, ...], options: ImageOptions) -> dict[str, Interval]:
    bounds = {}
    for port in ports:
        black, white = (
            port.to_tensor(scaled_input(port, np.full(port.image_shape, level), options)) for level in (0, 1)
        )
        bounds[port.tensor] = Interval(black.min(axis=(1, 2)), white.max(axis=(1, 2)))
    return bounds


def _generated(ports: tuple[InputPort, ...], options: ImageOptions, byte_ranges: Ranges) -> Calibration:
    scale = f"preprocessed by {options.describe()}" if options.says_scale else "in 0..1"
    stored = {port.bounds or byte_ranges.get(port.name) for port in ports}
    if not options.says_scale and len(stored) == 1 and (limits := stored.pop()) and limits[0] < limits[1]:
        low, high = limits
        scale = f"in {low:g}..{high:g}, the range that the model stores"
        options = ImageOptions(mean=(-low * 255 / (high - low),), std=(255 / (high - low),))
    samples = generated_samples(range(GENERATED_IMAGES), ports, options)
    held_aside = generated_samples(range(GENERATED_IMAGES, GENERATED_IMAGES + HELD_ASIDE), ports, options)
    description = f"{len(samples)} generated images, assuming inputs {scale}; give --calib for real ones"
    return Calibration(samples, held_aside, _pixel_bounds(ports, options), GENERATED_HEADROOMS, description)


def _spread(count: int, among: int) -> list[int]:
    """Evenly spaced indices: files in name order tend to come scene by scene."""
    return [(2 * index + 1) * among // (2 * count) for index in range(count)]


def prepare_calibration(
    source: Source | None,
    graph: Graph,
    ports: tuple[InputPort, ...],
    options: ImageOptions,
    byte_ranges: Ranges,
) -> Calibration:
    """`byte_ranges` has the inputs that the model declares as 8-bit integers."""
    if source is None:
        return _generated(ports, options, byte_ranges)
    available = open_samples(source, ports, options, split="train")
    affordable = VALUE_BUDGET // sum(map(math.prod, graph.shapes.values()))
    count = min(len(available), max(FEWEST_USED, min(affordable, MOST_USED)))
    chosen = available.take(_spread(count, len(available)))
    bounds = _pixel_bounds(ports, options) if chosen.read(0).picture is not None else {}
    origin = f" of {as_path(source)}" if as_path(source) else ""
    if count == 1:
        return Calibration(
            chosen, chosen, bounds, HEADROOMS, f"the one input{origin}, which the SQNR is measured on too"
        )
    held = _spread(min(HELD_ASIDE, -(-count // 8)), count)
    used = [index for index in range(count) if index not in held]
    description = f"{len(used)} of the {len(available)} inputs{origin}, with {len(held)} more held aside"
    return Calibration(chosen.take(used), chosen.take(held), bounds, HEADROOMS, description)
