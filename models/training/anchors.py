"""Anchors by k-means, with one minus the overlap as the distance (Redmon and Farhadi 2017)."""

import numpy as np

from accelc.golden.graph import Array
from accelc.models.decoders import overlaps
from accelc.models.training.data import Split

RESTARTS, ROUNDS = 8, 30


def _fit(sizes: Array, anchors: Array) -> Array:
    return overlaps(*(np.hstack([np.zeros_like(sides), sides]) for sides in (sizes, anchors)))


def cluster(sizes: Array, count: int) -> Array:
    """[count, 2] for [N, 2] of width and height, smallest first."""
    random, tries = np.random.default_rng(0), []
    for _ in range(RESTARTS):
        anchors = random.choice(sizes, count, replace=len(sizes) < count)
        for _ in range(ROUNDS):
            nearest = _fit(sizes, anchors).argmax(1)
            for index in np.unique(nearest):
                anchors[index] = np.median(sizes[nearest == index], axis=0)
        tries.append(anchors)
    best = max(tries, key=lambda anchors: _fit(sizes, anchors).max(1).mean())
    return best[np.argsort(best.prod(1))]


def fit_anchors(split: Split, size: int, count: int) -> tuple[float, ...]:
    """Width, height, width, ... in the pixels of an input of that size."""
    if not count:
        return ()
    if not count:
        return ()
    sizes = [
        (labels.boxes[:, 2:] - labels.boxes[:, :2]) * sides * size / max(sides)
        for labels, sides in zip(split.labels, split.sides, strict=True)
    ]
    return tuple(cluster(np.concatenate(sizes).clip(1), count).round(1).ravel().tolist())
