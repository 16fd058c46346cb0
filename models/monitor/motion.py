"""Measures how the belt moves through a camera's picture."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from accelc.golden.graph import Array
from accelc.models.monitor.feeds import Frame
from accelc.models.monitor.geometry import DIRECTIONS

WORKING_SIDE = 256
LAGS = (1, 2, 4, 8, 16)
"""Frames between the pictures that are compared. A slow belt needs the later ones."""
SMALLEST_SHIFT = 5
SMALLEST_PEAK = 0.12
MOST_SLANT = 0.25
AGREEMENT = 0.1
ENOUGH_VOTES, FEWEST_VOTES = 9, 3


class Motion(NamedTuple):
    direction: str
    pixels_per_second: float


def _change(before: Array, after: Array) -> Array:
    """What stands still cancels. The padding keeps a long shift from passing for a short one backwards."""
    change = after - before
    return np.pad(change - change.mean(), [(0, side) for side in change.shape])


def _velocity(recent: Sequence[Frame]) -> Array | None:
    """In x and y, at the newest frame."""
    for lag in (lag for lag in LAGS if 2 * lag < len(recent)):
        first, second, third = recent[-1 - 2 * lag], recent[-1 - lag], recent[-1]
        interval = (third.seconds - first.seconds) / 2
        if not abs(second.seconds - first.seconds - interval) < AGREEMENT * interval:
            continue
        changes = _change(first.picture, second.picture), _change(second.picture, third.picture)
        shift, peak = cv2.phaseCorrelate(*changes)
        sideways, forwards = sorted(map(abs, shift))
        if peak >= SMALLEST_PEAK and forwards >= SMALLEST_SHIFT and sideways <= MOST_SLANT * forwards:
            return np.array(shift) / interval
    return None


def _consensus(velocities: Sequence[Array], votes: int) -> Motion | None:
    if len(velocities) < votes:
        return None
    median = np.median(velocities, axis=0)
    axis = int(np.abs(median).argmax())
    agreeing = [one[axis] for one in velocities if abs(one - median)[axis] < AGREEMENT * abs(median[axis])]
    if len(agreeing) < max(votes, len(velocities) / 2):
        return None
    names = {way: name for name, way in DIRECTIONS.items()}
    return Motion(names[axis, int(np.sign(median[axis]))], abs(float(np.mean(agreeing))))


def measure_motion(frames: Iterable[Frame]) -> Motion | None:
    """Reads no more frames than it needs. None if they show no steady motion."""
    recent: deque[Frame] = deque(maxlen=2 * LAGS[-1] + 1)
    velocities: deque[Array] = deque(maxlen=2 * ENOUGH_VOTES)
    for frame in frames:
        grey = cv2.cvtColor(frame.picture, cv2.COLOR_BGR2GRAY).astype(np.float32)
        scale = min(WORKING_SIDE / max(grey.shape), 1)
        small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        recent.append(frame._replace(picture=small))
        if (velocity := _velocity(recent)) is not None:
            velocities.append(velocity / scale)
            if motion := _consensus(velocities, ENOUGH_VOTES):
                return motion
    return _consensus(velocities, FEWEST_VOTES)
