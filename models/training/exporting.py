"""`accelc export CHECKPOINT`."""

import sys
from pathlib import Path

import onnx

from accelc.compiler.stored_ranges import RANGES_KEY, measure_ranges
from accelc.models.training.checkpoint import Checkpoint
from accelc.models.training.onnx_files import compiled_graph, detector_to_onnx, store_as_float16


def exported(
    checkpoint: Checkpoint, size: tuple[int, int], calib: Path | None, float16: bool
) -> onnx.ModelProto:
    """Without `calib`, ranges are measured on the data that the checkpoint was trained on."""
    model = detector_to_onnx(checkpoint.detector, size)
    if float16:
        store_as_float16(model)
    images = calib or Path(checkpoint.notes.get("data", ""))
    if calib or (images.name and images.exists()):
        ranges = measure_ranges(compiled_graph(model), images, checkpoint.detector.options)
        model.metadata_props.add(key=RANGES_KEY, value=ranges)
    else:
        print(
            "warning: the training data is not here, so no ranges are stored: give --calib", file=sys.stderr
        )
    return model
