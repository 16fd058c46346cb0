"""From the detections of every camera to events."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from accelc.errors import InputError
from accelc.models.drawing import draw_boxes
from accelc.models.monitor.cameras import Camera
from accelc.models.monitor.events import Event, EventLog
from accelc.models.monitor.feeds import Frame
from accelc.models.monitor.geometry import Belt, View
from accelc.models.monitor.tracking import LapMemory, Sighting, Track, Tracker

DECIMALS = 4


class Clock:
    """Seconds since the start, which no change to the system's time disturbs."""

    def __init__(self) -> None:
        self._start = time.monotonic()

    def __call__(self) -> float:
        return time.monotonic() - self._start

    def time_of_day(self, seconds: float) -> str:
        moment = datetime.now(UTC) - timedelta(seconds=self() - seconds)
        return moment.astimezone().isoformat(timespec="milliseconds")


@dataclass
class Station:
    """One camera, and what it has seen."""

    camera: Camera
    view: View | None
    """None for a video with no motion to measure, which does no harm while it has no detections."""
    tracker: Tracker
    laps: LapMemory | None
    frames: int = 0
    seconds: float = 0

    def facts(self) -> dict[str, Any]:
        return {
            "surface": self.camera.surface,
            "offset_m": self.camera.offset,
            "direction": self.view and self.view.direction,
            "metres_per_pixel": self.view and self.view.metres_per_pixel,
            "frames": self.frames,
            "unseen_m": round(self.tracker.unseen, DECIMALS),
            "confirmed": self.tracker.confirmed,
            "unconfirmed": self.tracker.unconfirmed,
        }


@dataclass
class Watch:
    belt: Belt
    log: EventLog
    class_name: Callable[[int], str]
    on_event: Callable[[Event], None] | None
    every_lap: bool
    clock: Clock | None
    """Of live cameras. In a file, no time passes while a frame is examined."""
    defects: int = 0
    repeats: int = 0

    def examine(self, station: Station, frame: Frame, records: Sequence[dict[str, Any]]) -> None:
        station.frames, station.seconds = station.frames + 1, frame.seconds
        if station.view is None:
            if records:
                raise station.camera.unmeasured()
            return
        size, travelled = frame.picture.shape[1::-1], self.belt.speed * frame.seconds
        visible = station.view.patch((0, 0, *size), size, travelled)
        if self.belt.length and visible.along.length > self.belt.length / 2:
            raise InputError(
                f"the {station.camera.surface} camera would see {visible.along.length:g} m, over half of the "
                "belt's loop: check --belt-length, --belt-speed and --metres-per-pixel"
            )
        sightings = [
            Sighting(station.view.patch(record["box"], size, travelled), visible, frame, record)
            for record in records
        ]
        # A box that lies wholly in a letterbox's margin has been clipped to nothing.
        for track in station.tracker.update(visible, [one for one in sightings if one.patch.area]):
            self._report(station, track)

    def finish(self, station: Station) -> None:
        for track in station.tracker.finish():
            self._report(station, track)

    def _report(self, station: Station, track: Track) -> None:
        known = station.laps.recognize(track) if station.laps else None
        self.defects += known is None
        self.repeats += known is not None
        if station.laps:
            station.laps.remember(known or self.defects, track)
        if known and not self.every_lap:
            return
        seen, now = track.best, self.clock() if self.clock else station.seconds
        along, across = seen.patch
        record = seen.record | {"class": track.category, "name": self.class_name(track.category)}
        measures = {
            "score": seen.record["score"],
            "time_s": now,
            "position_m": self.belt.wrapped(along.middle),
            "across_m": across.middle,
            "length_m": along.length,
            "width_m": across.length,
            "stop_location_m": self.belt.stop_location(along.middle, now),
        }
        facts = {
            "defect": known or self.defects,
            "surface": station.camera.surface,
            "clock": self.clock and self.clock.time_of_day(now),
            "frame": seen.frame.number,
            "whole": not (seen.is_entering or seen.is_leaving),
        }
        rounded = {name: round(value, DECIMALS) for name, value in measures.items()}
        event = self.log.add(record | facts | rounded, draw_boxes(seen.frame.picture, [record]))
        if self.on_event:
            self.on_event(event)
