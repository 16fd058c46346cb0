"""The detector that a run starts from: a new one, or an earlier one fitted to the data's classes."""

from dataclasses import replace
from typing import Any

from accelc.models.networks import NETWORKS
from accelc.models.training.anchors import fit_anchors
from accelc.models.training.data import TrainingData
from accelc.models.training.detector import Detector, family_of


def new_detector(
    name: str, data: TrainingData, width: float, attention: str, pretrained: bool, **shape: Any
) -> Detector:
    family, size = family_of(name), data.train.size
    if "parts" in NETWORKS[name].inputs:
        shape["size"] = size
    module = family.start(len(data.names), width, attention, pretrained, **shape)
    return Detector(name, module, size, data.names, fit_anchors(data.train, size, family.ANCHORS))


def adapted(earlier: Detector, data: TrainingData) -> Detector:
    """A class keeps what it learned if it keeps its name. New classes bring new anchors."""
    detector = replace(earlier, size=data.train.size)
    if data.names == earlier.names:
        return detector
    sources = [earlier.names.index(name) if name in earlier.names else None for name in data.names]
    module, anchors = earlier.family.with_classes(earlier.module, sources), earlier.anchors
    if None in sources:
        anchors = fit_anchors(data.train, detector.size, earlier.family.ANCHORS)
    return replace(detector, module=module, names=data.names, anchors=anchors)
