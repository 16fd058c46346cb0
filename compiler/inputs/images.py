"""Reads images and video as 8-bit BGR, upright."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from accelc.errors import InputError
from accelc.golden.graph import Array

IMAGE_SUFFIXES = frozenset(
    {".bmp", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm"})
DRAWN_MARK = ".boxes"
"""Ends the stem of each picture that `run` draws."""

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def list_images(folder: Path) -> list[Path]:
    """In name order, with those of subfolders. Hidden files, drawings and other files are passed over."""
    images = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.stem.endswith(DRAWN_MARK)
        and not path.is_dir()
    )
    if not images:
        raise InputError(f"{folder} holds no images: accelc reads {' '.join(sorted(IMAGE_SUFFIXES))}")
    return images


def read_image(path: Path) -> Array:
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"cannot read {path} as an image: it is corrupt, cut short or of another kind")
    return image


def open_video(path: Path) -> cv2.VideoCapture:
    # FFmpeg and OpenCV would each print a line of their own before our error.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    # An absolute path cannot be taken for a URL.
    video = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    if not video.isOpened():
        raise InputError(f"cannot read {path} as a video: it is corrupt, cut short or of another kind")
    return video


def read_frames(path: Path) -> Iterator[Array]:
    video = open_video(path)
    try:
        for index in count():
            found, frame = video.read()
            if not found and index == 0:
                raise InputError(f"{path} has no frame that can be decoded")
            if not found:
                return
            yield frame
    finally:
        video.release()
