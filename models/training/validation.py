"""Scores a detector in training by the rules of `accelc eval`."""

import numpy as np
import torch

from accelc.compiler.frontend.model import InputPort
from accelc.compiler.inputs.preprocessing import Preprocessor
from accelc.compiler.inputs.samples import Sample
from accelc.models.decoders import detect
from accelc.models.metrics import DetectionScores, match, score_detections
from accelc.models.training.data import Split
from accelc.models.training.detector import Detector
from accelc.models.training.device import autocast, device_of

CONFIDENCE = 0.001
BATCH = 4


@torch.no_grad()
def validate(detector: Detector, split: Split) -> DetectionScores:
    port, options = InputPort("image", (1, 3, detector.size, detector.size), "image"), detector.options
    preprocess, device, matches = Preprocessor([port], options), device_of(detector.module), []
    detector.module.eval()
    for first in range(0, len(split), BATCH):
        pictures = [split.picture(index) for index in range(first, min(first + BATCH, len(split)))]
        inputs, placements = zip(*map(preprocess, pictures), strict=True)
        images = torch.from_numpy(np.concatenate([own["image"] for own in inputs])).to(
            device, memory_format=torch.channels_last
        )
        with autocast(device):
            heads = [head.float().cpu().numpy() for head in detector.module(images)]
        for index, picture in enumerate(pictures):
            outputs = {str(number): head[index : index + 1] for number, head in enumerate(heads)}
            sample = Sample("", {}, picture, placements[index])
            found = detect(outputs, port.image_shape, options, sample, CONFIDENCE)
            truth = split.labels[first + index]
            matches.append(match(found, truth._replace(boxes=truth.boxes * (picture.shape[1::-1] * 2))))
    return score_detections(matches)
