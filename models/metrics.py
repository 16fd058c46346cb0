"""Average precision, as the COCO evaluation defines it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from accelc.compiler.inputs.labels import Labels
from accelc.golden.graph import Array
from accelc.models.decoders import Detections, overlaps

CONFIDENCE = 0.001
"""Boxes above it are scored."""
OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
BRIGHTNESS_BAND = 64
"""Grey levels. Fixed bands, unlike quantiles, mean the same in every data set."""


class Matches(NamedTuple):
    """One image's detections, and the classes of its true boxes."""

    scores: Array
    classes: Array
    hits: Array
    """[detections, overlaps]."""
    truths: Array


class DetectionScores(NamedTuple):
    map50: float
    map50_95: float
    precision: float
    recall: float
    """With `precision`: the means over classes, at the one confidence where the mean F1 is best."""
    confidence: float
    ap50: dict[int, float]
    """For each class that occurs."""


def match(found: Detections, truth: Labels) -> Matches:
    """In order of score, each detection takes the free true box of its class that it overlaps most."""
    shares = overlaps(found.boxes, truth.boxes) * (found.classes[:, None] == truth.classes)
    hits = np.zeros((len(shares), len(OVERLAPS)), bool)
    free, levels = np.ones((len(OVERLAPS), len(truth.classes)), bool), np.arange(len(OVERLAPS))
    for index in np.flatnonzero((shares >= OVERLAPS[0]).any(axis=1)):
        offered = shares[index] * free
        best = offered.argmax(axis=1)
        hits[index] = offered[levels, best] >= OVERLAPS
        free[levels, best] &= ~hits[index]
    return Matches(found.scores, found.classes, hits, truth.classes)


def _average_precision(hits: Array, truths: int) -> float:
    found = np.cumsum(hits)
    envelope = np.maximum.accumulate((found / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.append(envelope, 0)[np.searchsorted(found / truths, RECALLS)].mean())


def score_detections(images: Sequence[Matches]) -> DetectionScores:
    scores, classes, hits, truths = (np.concatenate(column) for column in zip(*images, strict=True))
    order = np.argsort(-scores, kind="stable")
    scores, classes, hits = scores[order], classes[order], hits[order]
    # F1 can only peak at the score of a hit.
    confidences = np.unique(np.append(scores[hits[:, 0]], 1))
    averages, curves = {}, np.zeros((3, len(confidences)))
    for index, count in zip(*np.unique(truths, return_counts=True), strict=True):
        own = hits[classes == index]
        averages[int(index)] = [_average_precision(column, count) for column in own.T]
        taken = np.searchsorted(-scores[classes == index], -confidences, side="right")
        right = np.append(0, np.cumsum(own[:, 0]))[taken]
        curves += [right / np.maximum(taken, 1), right / count, 2 * right / (taken + count)]
    best = curves[2].argmax()
    precision, recall, _ = (curves[:, best] / len(averages)).tolist()
    ap50 = {index: values[0] for index, values in averages.items()}
    map50, map50_95 = float(np.mean(list(ap50.values()))), float(np.mean(list(averages.values())))
    return DetectionScores(map50, map50_95, precision, recall, float(confidences[best]), ap50)


def false_alarms_per_image(images: Sequence[Matches], confidence: float) -> float:
    """Detections from `confidence` up that take no true box at an overlap of 0.5."""
    return float(np.mean([np.sum((image.scores >= confidence) & ~image.hits[:, 0]) for image in images]))


def score_by_brightness(
    images: Sequence[Matches], greys: Sequence[float], confidence: float
) -> list[dict[str, Any]]:
    """For each band of mean grey level that has images. A band with no true box has no mAP."""
    bands = []
    for low in range(0, 256, BRIGHTNESS_BAND):
        own = [image for image, grey in zip(images, greys, strict=True) if 0 <= grey - low < BRIGHTNESS_BAND]
        if own:
            scores = score_detections(own) if any(image.truths.size for image in own) else None
            bands.append(
                {
                    "brightness": [low, low + BRIGHTNESS_BAND - 1],
                    "images": len(own),
                    "map50": scores and scores.map50,
                    "map50_95": scores and scores.map50_95,
                    "false_alarms_per_image": false_alarms_per_image(own, confidence),
                }
            )
    return bands


def score_classes(answers: Sequence[int], truths: Sequence[int]) -> dict[str, Any]:
    """`commonest` is what always answering the commonest class would score."""
    return {
        "top1": float(np.equal(answers, truths).mean()),
        "commonest": float(np.bincount(truths).max() / len(truths)),
    }


def describe_classes(scores: dict[str, Any]) -> str:
    return "top-1 {top1:.4f} (the commonest class alone gives {commonest:.4f})".format(**scores)
