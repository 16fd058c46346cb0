"""What training images make of each layer, as metadata for the compiler's quantizer."""

import base64
import json
from pathlib import Path

import numpy as np

from accelc.compiler.calibration import prepare_calibration
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.inputs.options import ImageOptions
from accelc.compiler.interface import Interface
from accelc.compiler.quantize.statistics import Interval, measure
from accelc.errors import InputError

RANGES_KEY = "accelc.ranges"
FORMAT_VERSION = 1


def measure_ranges(model: ImportedModel, images: Path, options: ImageOptions) -> str:
    """JSON. Each layer has the lowest sum of each channel and then the highest, as float32 in base64."""
    samples, interface = (
        prepare_calibration(images, model.graph, model.inputs, options, {}).samples,
        Interface.of(model),
    )
    statistics = measure(model.graph, (interface.tensors(sample.inputs) for sample in samples))
    layers = {
        name: base64.b64encode(np.array([seen.lows.min(0), seen.highs.max(0)], "<f4").tobytes()).decode()
        for name, seen in statistics.items()
    }
    return json.dumps({"format": FORMAT_VERSION, "images": len(samples), "layers": layers})


def read_ranges(model: ImportedModel) -> dict[str, Interval]:
    """Those that still fit a layer: another version of the compiler may cut the model differently."""
    if RANGES_KEY not in model.metadata:
        return {}
    try:
        stored = json.loads(model.metadata[RANGES_KEY])
        layers = stored["layers"] if stored["format"] == FORMAT_VERSION else {}
        limits = {name: np.frombuffer(base64.b64decode(text), "<f4") for name, text in layers.items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the model's {RANGES_KEY} is damaged: export it again, or give --calib") from error
    sizes = {name: 2 * shape.channels for name, shape in model.graph.shapes.items()}
    return {
        name: Interval(*values.reshape(2, -1))
        for name, values in limits.items()
        if len(values) == sizes.get(name) and np.isfinite(values).all()
    }
