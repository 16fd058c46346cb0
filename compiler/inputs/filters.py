"""Recursive denoising and MSRCR, after the MSAM-YOLOv5 paper. Pictures are 8-bit, in colour or grey."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from accelc.compiler.inputs.options import ImageOptions
from accelc.golden.graph import Array

EDGE_LEVELS = 16.0
"""The spread of γ: a step of several times this many levels is an edge, and is left alone."""
COLOR_STRENGTH = 125.0
GAIN, OFFSET = 40.0, -3.2
"""G and b. A pixel that equals its surround becomes 128."""
COARSE_SCALE = 6
"""A wide Gaussian runs on a picture that is shrunk until the scale is about this many pixels."""


def recurse(lines: Array, feedback: float) -> Array:
    """Equation 2 along axis 0, in place: Y[i] = (1 - γα) X[i] + γα Y[i - 1], with γ Gaussian in the step."""
    step, weight = np.empty_like(lines[0]), np.empty_like(lines[0])
    for previous, line in zip(lines, lines[1:], strict=False):
        np.subtract(previous, line, out=step)
        np.square(step, out=weight)
        weight *= -0.5 / EDGE_LEVELS**2
        # Smaller weights would be subnormal numbers, which are slow.
        np.exp(np.maximum(weight, -50, out=weight), out=weight)
        step *= weight
        step *= feedback
        line += step
    return lines


def _smoothed_columns(values: Array, feedback: float) -> Array:
    """Downwards and upwards at once. Their mean shifts nothing."""
    both = recurse(np.stack([values, values[::-1]], 1), feedback)
    return cv2.addWeighted(both[:, 0], 0.5, both[::-1, 1], 0.5, 0)


def denoised(picture: Array, size: float) -> Array:
    """Over space, so a picture's result depends on no other. `size` is the filter's reach in pixels."""
    values: Array = picture.astype(np.float32)
    feedback = math.exp(-math.sqrt(2) / size)
    for _ in range(2):
        values = cv2.transpose(_smoothed_columns(values, feedback))
    return cv2.convertScaleAbs(values)


def _surround(values: Array, scale: float) -> Array:
    height, width = values.shape[:2]
    columns, rows = (math.ceil(side / max(1, scale / COARSE_SCALE)) for side in (width, height))
    coarse = cv2.resize(values, (columns, rows), interpolation=cv2.INTER_AREA)
    across, down = scale * columns / width, scale * rows / height
    blurred = cv2.GaussianBlur(coarse, (0, 0), across, sigmaY=down, borderType=cv2.BORDER_REFLECT)
    return cv2.resize(blurred, (width, height))


def msrcr(picture: Array, scales: Sequence[float]) -> Array:
    """Equations 4 to 7, on levels from 1 to 256 and with equal weights. f(x) is ln(1 + 125 x)."""
    values = picture + np.float32(1)
    reflectance = np.log(values)
    for scale in scales:
        reflectance -= np.log(_surround(values, scale)) / len(scales)
    channels = values.size // math.prod(values.shape[:2])
    totals = cv2.transform(values, np.ones((channels, channels)))
    restored = reflectance * np.log(1 + COLOR_STRENGTH * values / totals)
    return np.rint(GAIN * (restored - OFFSET)).clip(0, 255).astype(np.uint8)


def filtered(picture: Array, options: ImageOptions) -> Array:
    if options.denoise:
        picture = denoised(picture, *options.denoise)
    return msrcr(picture, options.retinex) if options.retinex else picture
