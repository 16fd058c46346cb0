"""Seeded stand-ins for photographs, for when there are none."""

import numpy as np

from accelc.golden.graph import Array, Shape
from accelc.golden.threads import one_thread

OCTAVES = (2, 4, 8, 16, 32, 64, 128)
PLAIN_NOISE_EVERY = 12
BLANK_SEEDS = range(16, 24)
"""Black, white and the six full colours give means that no texture does."""


def _stretch(points: int, size: int) -> Array:
    """[size, points]: the weights of linear interpolation."""
    distances = np.linspace(0, points - 1, size)[:, None] - np.arange(points)
    return np.asarray(np.maximum(1 - np.abs(distances), 0), np.float32)


@one_thread()
def _clouds(shape: Shape, slope: float, rng: np.random.Generator) -> Array:
    """Detail at every scale, with a spread of about 1. The higher `slope` is, the smoother."""
    weights = np.array(OCTAVES, np.float32) ** -slope
    weights *= 1.5 / np.linalg.norm(weights)
    field = np.zeros(shape, np.float32)
    for points, weight in zip(OCTAVES, weights, strict=True):
        rows, columns = min(points, shape.height), min(points, shape.width)
        grid = weight * rng.standard_normal((shape.channels, rows, columns), np.float32)
        field += _stretch(rows, shape.height) @ grid @ _stretch(columns, shape.width).T
    return field


def _scene(shape: Shape, rng: np.random.Generator) -> Array:
    """A texture of any brightness, contrast and colourfulness."""
    colours = _clouds(shape, rng.uniform(0, 0.8), rng)
    colourfulness = rng.uniform() ** 2
    field = np.sqrt(1 - colourfulness**2) * colours[:1] + colourfulness * colours
    tint = rng.uniform(0.1, 0.9) + rng.normal(0, 0.15, (shape.channels, 1, 1))
    return np.asarray(tint + 0.3 * 3 ** rng.uniform(-1, 1) * field, np.float32)


def generated_image(shape: Shape, seed: int) -> Array:
    """In 0..1: clouds, objects with sharp edges, or now and then plain noise or a blank."""
    rng = np.random.default_rng(seed)
    if seed in BLANK_SEEDS:
        return np.full(shape, seed >> np.arange(shape.channels)[:, None, None] % 3 & 1, np.float32)
    if seed % PLAIN_NOISE_EVERY == 1:
        return rng.random(shape, np.float32)
    if seed % 4 == 0:
        return np.clip(0.5 + 0.2 * _clouds(shape, 0, rng), 0, 1)
    image = _scene(shape, rng)
    if seed % 4 > 1:
        outline = _clouds(shape._replace(channels=1), rng.uniform(0.3, 1.2), rng) > rng.uniform(-0.5, 0.5)
        image = np.where(outline, _scene(shape, rng), image)
    return np.clip(image, 0, 1)
