"""What the user says of the belt and the cameras, checked, and completed by measurement."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from accelc.errors import InputError
from accelc.models.monitor.feeds import Frame, is_live
from accelc.models.monitor.geometry import DIRECTIONS, View
from accelc.models.monitor.motion import measure_motion

SURFACES = ("upper", "lower")
LARGEST_NUMBER = 1e9

CameraSource = str | int | os.PathLike[str]
PerCamera = Sequence[float | str] | float | str | None
"""One value for all cameras, or one for each: a sequence, or text with commas."""


def number(option: str, value: Any, *, above: float = -math.inf, least: float = -math.inf) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError):
        result = math.nan
    if not (abs(result) < LARGEST_NUMBER and result > above and result >= least):
        bound = f" above {above:g}" * math.isfinite(above) + f" of {least:g} or more" * math.isfinite(least)
        raise InputError(f"--{option} is {value!r}: give a number{bound}")
    return result


def _word(option: str, value: Any, choices: Iterable[str]) -> str:
    word = str(value).strip().lower()
    if word not in choices:
        raise InputError(f"--{option} is {value!r}: choose from {', '.join(choices)}")
    return word


def _values(given: PerCamera) -> list[Any]:
    if isinstance(given, str):
        return given.split(",")
    return list(given) if isinstance(given, Sequence) else [given]


def _each(option: str, given: PerCamera, cameras: int) -> list[Any]:
    values = _values(given)
    if len(values) not in (1, cameras):
        raise InputError(f"--{option} has {len(values)} values: give one for each camera, so {cameras}")
    return values * (cameras // len(values))


@dataclass(frozen=True)
class Camera:
    source: str
    surface: str
    offset: float
    direction: str | None
    metres_per_pixel: float | None

    def view(self, frames: Iterable[Frame], belt_speed: float) -> View | None:
        """Measures in `frames` what was not given. None if they do not show it."""
        if self.direction and self.metres_per_pixel:
            return View(self.offset, self.direction, self.metres_per_pixel)
        motion = measure_motion(frames)
        if motion is None:
            return None
        if self.direction not in (None, motion.direction):
            raise InputError(
                f"--direction is {self.direction}, but the {self.surface} camera shows the belt moving "
                f"{motion.direction}: correct it, or give --metres-per-pixel too, to measure nothing"
            )
        scale = self.metres_per_pixel or belt_speed / motion.pixels_per_second
        return View(self.offset, motion.direction, scale)

    def unmeasured(self) -> InputError:
        return InputError(
            f"the {self.surface} camera shows no steady motion to measure: give --direction "
            f"{'|'.join(DIRECTIONS)} and --metres-per-pixel"
        )


def checked_cameras(
    sources: CameraSource | Sequence[CameraSource],
    surface: PerCamera,
    offset: PerCamera,
    direction: PerCamera,
    metres_per_pixel: PerCamera,
) -> list[Camera]:
    listed = [sources] if isinstance(sources, str | int | os.PathLike) else sources
    texts = [str(source) if isinstance(source, int) else os.fspath(source) for source in listed]
    count = len(texts)
    if not 1 <= count <= len(SURFACES):
        raise InputError(f"there are {count} videos or cameras: give one, or the upper and then the lower")
    if len(set(map(is_live, texts))) > 1:
        raise InputError("a file and a live camera share no clock: give two files, or two cameras")
    surfaces = [
        _word("surface", one, SURFACES) for one in _each("surface", surface or SURFACES[:count], count)
    ]
    if len(set(surfaces)) < count:
        raise InputError("--surface names one surface for both cameras: give upper,lower or lower,upper")
    if len(_values(offset)) < count:
        raise InputError(
            "two cameras need --offset A,B: how far each lies downstream of one reference point, in metres "
            "along the belt's loop"
        )
    offsets = [0.0 if one is None else number("offset", one) for one in _each("offset", offset, count)]
    directions = [
        None if one is None else _word("direction", one, DIRECTIONS)
        for one in _each("direction", direction, count)
    ]
    scales = [
        None if one is None else number("metres-per-pixel", one, above=0)
        for one in _each("metres-per-pixel", metres_per_pixel, count)
    ]
    return list(map(Camera, texts, surfaces, offsets, directions, scales))
