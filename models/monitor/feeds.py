"""Timed frames from video files and live cameras."""

import heapq
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2

from accelc.compiler.inputs.images import VIDEO_SUFFIXES, open_video
from accelc.compiler.inputs.samples import is_video
from accelc.errors import InputError
from accelc.golden.graph import Array

LIVE_SOURCE = re.compile(r"[0-9]{1,3}|/dev/(video|v4l/).+|(rtsps?|https?)://.+", re.IGNORECASE)
MOST_BAD_FRAMES = 100
"""In a row, before a file counts as ended."""
SILENCE_SECONDS = 10.0
"""Without a frame, before a camera counts as lost."""
POLL_SECONDS = 0.002


class Frame(NamedTuple):
    number: int
    seconds: float
    picture: Array


def is_live(source: str) -> bool:
    return LIVE_SOURCE.fullmatch(source) is not None


class FileFeed:
    def __init__(self, path: Path, rate: float | None = None) -> None:
        """`rate` overrules the file's frame rate and timestamps."""
        if not path.exists():
            raise InputError(f"{path} does not exist: give a video file, a camera's number or a stream's URL")
        if not is_video(path):
            raise InputError(f"{path} is not a video: accelc reads {' '.join(sorted(VIDEO_SUFFIXES))}")
        video = open_video(path)
        self.own_rate, self.promised = video.get(cv2.CAP_PROP_FPS), int(video.get(cv2.CAP_PROP_FRAME_COUNT))
        video.release()
        if not rate and not self.own_rate > 0:
            raise InputError(f"{path} does not say its frame rate: give --fps")
        self.path, self.rate, self.dropped = path, rate, 0

    def frames(self) -> Iterator[Frame]:
        """From the start. Gaps in the timestamps, and frames that cannot be decoded, count as dropped."""
        video, number, stamp, failures, self.dropped = open_video(self.path), -1, 0.0, 0, 0
        try:
            while failures < MOST_BAD_FRAMES:
                found, picture = video.read()
                if not found:
                    failures += 1
                    continue
                previous, stamp = stamp, video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if number < 0:
                    missing = failures
                elif stamp > previous:
                    missing = max(round((stamp - previous) * self.own_rate) - 1, 0)
                else:
                    missing, stamp = failures, previous + (failures + 1) / (self.rate or self.own_rate)
                self.dropped += missing
                number, failures = number + missing + 1, 0
                yield Frame(number, number / self.rate if self.rate else stamp, picture)
        finally:
            video.release()
        if number < 0:
            raise InputError(f"{self.path} has no frame that can be decoded")
        # Some containers only estimate their count, so one frame short is no loss.
        if self.promised > number + 2:
            self.dropped += self.promised - number - 1


def open_camera(source: str) -> cv2.VideoCapture:
    return cv2.VideoCapture(int(source)) if source.isdecimal() else cv2.VideoCapture(source)


class LiveFeed:
    """Reads a camera at its own pace and keeps the newest frame, so that a slow detector never lags."""

    def __init__(self, source: str, name: str, clock: Callable[[], float]) -> None:
        self._camera = open_camera(source)
        if not self._camera.isOpened():
            # A URL may hold a password, so the message leaves the source out.
            raise InputError(f"cannot open the {name} camera: check its number or URL, and that it is free")
        self.dropped, self.lost = 0, False
        self._clock, self._heard = clock, clock()
        self._newest: Frame | None = None
        self._taken: int | None = None
        self._closing = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        number = 0
        try:
            while not self._closing:
                found, picture = self._camera.read()
                if found:
                    self._heard = self._clock()
                    self._newest, number = Frame(number, self._heard, picture), number + 1
                else:
                    time.sleep(POLL_SECONDS)
        finally:
            self._camera.release()

    def take(self) -> Frame | None:
        """The newest frame, unless it was taken before. Those that it replaced count as dropped."""
        frame = self._newest
        if frame is None or frame.number == self._taken:
            self.lost |= self._clock() - self._heard > SILENCE_SECONDS
            return None
        self.dropped += 0 if self._taken is None else frame.number - self._taken - 1
        self._taken = frame.number
        return frame

    def close(self) -> None:
        self._closing = True
        self._reader.join(timeout=1)


def file_frames(feeds: Sequence[FileFeed], every: int) -> Iterator[tuple[int, Frame]]:
    """In order of time, each with the index of its feed."""

    def numbered(index: int) -> Iterator[tuple[int, Frame]]:
        return ((index, frame) for frame in islice(feeds[index].frames(), 0, None, every))

    return iter(heapq.merge(*map(numbered, range(len(feeds))), key=lambda pair: pair[1].seconds))


def live_frames(feeds: Sequence[LiveFeed], stopped: Callable[[], bool]) -> Iterator[tuple[int, Frame]]:
    """Takes turns among the cameras, until one is lost."""
    while not stopped() and not any(feed.lost for feed in feeds):
        for index, feed in enumerate(feeds):
            if (frame := feed.take()) is not None:
                yield index, frame
        time.sleep(POLL_SECONDS)
