"""The path of live cameras, with a stand-in for OpenCV's capture and for the clock."""

import threading
from datetime import datetime

import pytest
from belt_video import FPS, SCALE, SPEED, Defect, picture, surface

import accelc
from accelc.models.monitor import feeds, watch

DEFECTS = [Defect("tear", 1.5), Defect("hole", 2.2)]
GEOMETRY = {"direction": "right", "metres_per_pixel": SCALE}


class StandIn:
    """Shoots a burst of frames each time one is taken, as if it outran the detector. Then it dies."""

    def __init__(self, monkeypatch, burst, frames):
        self.strip, self.burst, self.frames = surface(DEFECTS), burst, frames
        self.shot, self.seconds, self.allowed, self.released = 0, 0.0, 1, False
        self.idle, self.lock = threading.Event(), threading.Lock()
        take = feeds.LiveFeed.take

        def take_after_burst(feed):
            self.idle.wait()
            frame = take(feed)
            with self.lock:
                self.idle.clear()
                self.allowed += burst
            return frame

        monkeypatch.setattr(feeds.LiveFeed, "take", take_after_burst)
        monkeypatch.setattr(feeds, "open_camera", lambda source: self)
        monkeypatch.setattr(watch.Clock, "__call__", lambda clock: self.seconds)

    def isOpened(self):
        return self.frames > 0

    def read(self):
        with self.lock:
            if self.shot == self.allowed:
                self.idle.set()
                return False, None
            self.seconds, self.shot = self.shot / FPS, self.shot + 1
        return (True, picture(self.strip, self.seconds)) if self.shot <= self.frames else (False, None)

    def release(self):
        self.released = True


def test_a_slow_detector_drops_frames_and_a_lost_camera_fails(detector, monkeypatch):
    camera = StandIn(monkeypatch, burst=3, frames=61)
    result = accelc.monitor(detector, 0, belt_speed=SPEED, **GEOMETRY)
    assert [event["position_m"] for event in result.events] == pytest.approx([1.5, 2.2], abs=0.03)
    assert datetime.fromisoformat(result.events[0]["clock"]).tzinfo is not None
    assert (result.as_json()["frames"], result.as_json()["dropped_frames"]) == (21, 40)
    assert "upper camera stopped" in result.failures[0] and camera.released


def test_motion_is_measured_and_events_come_as_they_happen(detector, monkeypatch, tmp_path):
    camera, stop, logged = StandIn(monkeypatch, burst=1, frames=1000), threading.Event(), []

    def on_event(event):
        logged.append((tmp_path / "monitor/run-0001/events.csv").read_text().count("\n"))
        stop.set()

    result = accelc.monitor(detector, "0", belt_speed=SPEED, on_event=on_event, stop=stop)
    assert logged == [2] and result.events[0]["position_m"] == pytest.approx(1.5, abs=0.03)
    assert result.stopped and not result.failures and camera.released


def test_a_camera_that_does_not_open(detector, monkeypatch):
    StandIn(monkeypatch, burst=1, frames=0)
    with pytest.raises(accelc.InputError, match="cannot open the lower camera"):
        accelc.monitor(detector, 1, belt_speed=SPEED, surface="lower")
