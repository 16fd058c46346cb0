"""Scores a model in training by the rules of `accelc eval`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from accelc.compiler.frontend.model import InputPort
from accelc.compiler.inputs.preprocessing import Preprocessor
from accelc.compiler.inputs.samples import Sample, picture_sample
from accelc.golden.graph import Array, Shape
from accelc.models.decoders import class_scores, detect
from accelc.models.metrics import CONFIDENCE, match, score_classes, score_detections
from accelc.models.training.data import Split
from accelc.models.training.detector import Detector
from accelc.models.training.device import autocast, device_of

BATCH = 4


@torch.no_grad()
def _answers(detector: Detector, split: Split) -> Iterator[tuple[Sample, dict[str, Array]]]:
    ports = [InputPort(name, (1, 3, detector.size, detector.size), name) for name in detector.network.inputs]
    preprocess, device = Preprocessor(ports, detector.options), device_of(detector.module)
    detector.module.eval()
    for first in range(0, len(split), BATCH):
        indices = range(first, min(first + BATCH, len(split)))
        samples = [picture_sample("", split.picture(index), preprocess) for index in indices]
        inputs = (np.concatenate([sample.inputs[port.name] for sample in samples]) for port in ports)
        with autocast(device):
            outputs = detector.module(
                *(torch.from_numpy(values).to(device, memory_format=torch.channels_last) for values in inputs)
            )
        heads = [head.float().cpu().numpy() for head in ([outputs] if torch.is_tensor(outputs) else outputs)]
        for index, sample in enumerate(samples):
            yield sample, {str(number): head[index : index + 1] for number, head in enumerate(heads)}


def validate(detector: Detector, split: Split) -> dict[str, Any]:
    """`top1` and `commonest`; or `map50`, `map50_95`, and `ap50` by class name."""
    options, answers = detector.options, _answers(detector, split)
    if options.decoder == "classes":
        found = [int(class_scores(outputs).argmax()) for _, outputs in answers]
        return score_classes(found, [labels.classes[0] for labels in split.labels])
    shape, matches = Shape(3, detector.size, detector.size), []
    for (sample, outputs), truth, sides in zip(answers, split.labels, split.sides, strict=True):
        boxes = detect(outputs, shape, options, sample, CONFIDENCE)
        matches.append(match(boxes, truth._replace(boxes=truth.boxes * (sides * 2))))
    scores = score_detections(matches)
    ap50 = {detector.names[index]: value for index, value in scores.ap50.items()}
    return {"map50": scores.map50, "map50_95": scores.map50_95, "ap50": ap50}
