"""From a model's outputs to boxes or class scores."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from accelc.compiler.inputs.options import ImageOptions
from accelc.compiler.inputs.samples import Sample
from accelc.errors import InputError
from accelc.golden.activations import sigmoid
from accelc.golden.graph import Array, Shape

BOX_FIELDS = 5
"""Of an anchor, before its classes: a box and its objectness."""
NMS_OVERLAP = 0.65
MOST_BOXES = 100
MOST_CANDIDATES = 30_000
YOLOX_STRIDES = (8, 16, 32, 64)
LARGEST_EXPONENT = 20


class Candidates(NamedTuple):
    boxes: Array
    """[N, 4]: centre x, centre y, width and height, in the input's pixels."""
    scores: Array
    """[N, classes]."""


class Detections(NamedTuple):
    """Best first."""

    boxes: Array
    """[N, 4]: left, top, right and bottom."""
    scores: Array
    classes: Array
    class_count: int

    def records(self, options: ImageOptions) -> list[dict[str, Any]]:
        rows = zip(self.classes.tolist(), self.scores.tolist(), self.boxes.tolist(), strict=True)
        return [
            {"class": index, "name": class_name(index, options), "score": score, "box": box}
            for index, score, box in rows
        ]


def class_name(index: int, options: ImageOptions) -> str:
    return options.names[index] if options.names and index < len(options.names) else str(index)


def _unsuited(decoder: str, outputs: Mapping[str, Array], needs: str) -> InputError:
    shapes = ", ".join(str(list(values.shape)) for values in outputs.values())
    return InputError(
        f"the {decoder} decoder needs {needs}, but the model gives {shapes}: choose another --decoder"
    )


def class_scores(outputs: Mapping[str, Array]) -> Array:
    """Probabilities, through a softmax unless the model has its own."""
    vectors = [
        values.ravel()
        for values in outputs.values()
        if values.dtype.kind == "f" and values.size in values.shape
    ]
    if len(vectors) != 1:
        raise _unsuited("classes", outputs, "one output [1, classes]")
    scores = vectors[0].astype(np.float64)
    if scores.min() >= 0 and abs(scores.sum() - 1) < 0.01:
        return scores
    powers = np.exp(scores - scores.max())
    return np.divide(powers, powers.sum())


def _cells(height: int, width: int) -> Array:
    """[height * width, 2]: each cell's column and row."""
    return np.indices((height, width))[::-1].reshape(2, -1).T


def _with_objectness(boxes: Array, rest: Array) -> Candidates:
    return Candidates(boxes, rest[:, :1] * rest[:, 1:])


def _ultralytics(outputs: Mapping[str, Array], size: Shape) -> Candidates:
    first, *others = outputs.values()
    # Boxes outnumber classes, except on a small input.
    cells = sum(size.height * size.width // stride**2 for stride in YOLOX_STRIDES[:3])
    suits = (
        first.ndim == 3
        and first.shape[1] > 4
        and (first.shape[1] < first.shape[2] or first.shape[2] == cells)
    )
    if others or not suits:
        raise _unsuited("ultralytics", outputs, "one output [1, 4 + classes, boxes]")
    return Candidates(first[0, :4].T, first[0, 4:].T)


def _yolox(outputs: Mapping[str, Array], size: Shape) -> Candidates:
    grids = [_cells(-(-size.height // stride), -(-size.width // stride)) for stride in YOLOX_STRIDES]
    counts = [len(grid) for grid in grids]
    first, *others = outputs.values()
    if others or first.ndim != 3 or first.shape[1] not in np.cumsum(counts)[2:] or first.shape[2] < 6:
        raise _unsuited("yolox", outputs, f"one output [1, {sum(counts[:3])}, 5 + classes]")
    rows = first[0]
    cells, strides = np.concatenate(grids)[: len(rows)], np.repeat(YOLOX_STRIDES, counts)[: len(rows), None]
    boxes = np.hstack([rows[:, :2] + cells, np.exp(np.minimum(rows[:, 2:4], LARGEST_EXPONENT))]) * strides
    return _with_objectness(boxes, rows[:, 4:])


def _head(head: Array, anchors: Array, size: Shape, decoder: str) -> Array:
    """[anchors, height, width, 5 + classes] of logits, as decoded rows."""
    _, height, width, fields = head.shape
    logits = head.reshape(len(anchors), -1, fields)
    rows = sigmoid(logits)
    if decoder == "yolov5":
        offsets, scales = 2 * rows[..., :2] - 0.5, (2 * rows[..., 2:4]) ** 2
    else:
        offsets, scales = rows[..., :2], np.exp(np.minimum(logits[..., 2:4], LARGEST_EXPONENT))
    rows[..., :2] = (offsets + _cells(height, width)) * [size.width / width, size.height / height]
    rows[..., 2:4] = scales * anchors[:, None]
    return rows.reshape(-1, fields)


def _anchor_based(
    outputs: Mapping[str, Array], size: Shape, decoder: str, sizes: tuple[float, ...] | None
) -> Candidates:
    decoded = [
        values[0] for values in outputs.values() if values.ndim == 3 and values.shape[1] > values.shape[2] > 5
    ]
    if len(decoded) == 1:
        return _with_objectness(decoded[0][:, :4], decoded[0][:, 4:])
    needs = "heads [1, A * (5 + classes), H, W] or [1, A, H, W, 5 + classes], or [1, boxes, 5 + classes]"
    if any(values.ndim not in (4, 5) for values in outputs.values()):
        raise _unsuited(decoder, outputs, needs)
    if not sizes or len(sizes) % (2 * len(outputs)):
        raise InputError(
            f"the {decoder} decoder needs --anchors W,H,W,H,... in input pixels: the same number for each "
            f"of the {len(outputs)} heads, from the finest to the coarsest"
        )
    anchors = np.reshape(sizes, (len(outputs), -1, 2))
    each, heads = anchors.shape[1], []
    for values in outputs.values():
        if values.ndim == 4 and values.shape[1] % each == 0:
            values = np.moveaxis(values.reshape(1, each, -1, *values.shape[2:]), 2, -1)
        heads.append(values[0])
    if any(
        head.ndim != 4 or len(head) != each or not 5 < head.shape[3] == heads[0].shape[3] for head in heads
    ):
        raise _unsuited(decoder, outputs, f"{needs}, where A is {each}")
    heads.sort(key=lambda head: -head.size)
    rows = np.concatenate([_head(head, own, size, decoder) for head, own in zip(heads, anchors, strict=True)])
    return _with_objectness(rows[:, :4], rows[:, 4:])


def candidates(outputs: Mapping[str, Array], size: Shape, options: ImageOptions) -> Candidates:
    outputs = {name: np.asarray(values, np.float32) for name, values in outputs.items()}
    if options.decoder == "ultralytics":
        return _ultralytics(outputs, size)
    if options.decoder == "yolox":
        return _yolox(outputs, size)
    return _anchor_based(outputs, size, str(options.decoder), options.anchors)


def corners(boxes: Array) -> Array:
    """From centre and size."""
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def overlaps(first: Array, second: Array) -> Array:
    """Intersection over union, [len(first), len(second)]."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = np.maximum(sides, 0).prod(axis=2)
    first_areas, second_areas = ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second))
    return np.divide(shared, np.maximum(first_areas[:, None] + second_areas - shared, 1e-12))


def suppress(found: Candidates, confidence: float) -> Detections:
    """Non-maximum suppression within each class. A box may stand for several classes."""
    rows, classes = np.nonzero(found.scores > confidence)
    order = np.argsort(-found.scores[rows, classes], kind="stable")[:MOST_CANDIDATES]
    rows, classes = rows[order], classes[order]
    boxes, alive = corners(found.boxes[rows].astype(np.float64)), np.ones(len(rows), bool)
    kept: list[int] = []
    while alive.any() and len(kept) < MOST_BOXES:
        kept.append(best := int(alive.argmax()))
        rivals = np.flatnonzero(alive & (classes == classes[best]))
        alive[rivals] = overlaps(boxes[best : best + 1], boxes[rivals])[0] <= NMS_OVERLAP
        alive[best] = False
    return Detections(boxes[kept], found.scores[rows, classes][kept], classes[kept], found.scores.shape[1])


def detect(
    outputs: Mapping[str, Array], size: Shape, options: ImageOptions, sample: Sample, confidence: float
) -> Detections:
    """Boxes in the pixels of the sample's picture, or of the model's input if it has none."""
    found = suppress(candidates(outputs, size, options), confidence)
    if sample.picture is None or sample.placement is None:
        return found
    left, top, width, height = sample.placement
    shares = np.clip((found.boxes - [left, top] * 2) / ([width, height] * 2), 0, 1)
    return found._replace(boxes=shares * (sample.picture.shape[1::-1] * 2))
