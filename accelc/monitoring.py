"""`accelc monitor`: one event for each defect of a running belt."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from tqdm import tqdm

from accelc.compiler.build import load_build
from accelc.compiler.inputs.options import CHOICES, ImageOptions
from accelc.compiler.inputs.preprocessing import Preprocessor
from accelc.compiler.inputs.samples import picture_sample
from accelc.compiler.listings import printable, table
from accelc.errors import InputError
from accelc.models.decoders import class_name, detect
from accelc.models.monitor.cameras import Camera, CameraSource, PerCamera, checked_cameras, number
from accelc.models.monitor.events import Event, EventLog
from accelc.models.monitor.feeds import FileFeed, Frame, LiveFeed, file_frames, is_live, live_frames
from accelc.models.monitor.geometry import Belt, View
from accelc.models.monitor.tracking import LapMemory, Tracker
from accelc.models.monitor.watch import Clock, Station, Watch
from accelc.running import BACKENDS, CONFIDENCE, RunResult, run_sample

MIN_FRAMES = 2
MEASURING_SECONDS = 10.0


@dataclass(frozen=True)
class MonitorResult:
    folder: Path
    events: list[Event]
    repeats: int
    """Passes of known defects on later laps."""
    cameras: list[dict[str, Any]]
    saturations: int
    stopped: bool
    """On request, and not by the end of the input."""

    @property
    def failures(self) -> list[str]:
        lost = (camera["surface"] for camera in self.cameras if camera["lost"])
        return [f"the {surface} camera stopped giving frames: check it, and start again" for surface in lost]

    @property
    def warning(self) -> str | None:
        notes = []
        for camera in self.cameras:
            if camera["unseen_m"]:
                notes.append("{unseen_m:g} m of the {surface} surface passed unexamined".format(**camera))
            if camera["unconfirmed"] > camera["confirmed"]:
                notes.append(
                    "most of what the {surface} camera detected was not seen again where the belt should "
                    "have taken it: check --belt-speed, --direction and --metres-per-pixel".format(**camera)
                )
        saturated = RunResult("", saturations=self.saturations).warning
        return "; ".join(filter(None, [*notes, saturated])) or None

    def as_json(self) -> dict[str, Any]:
        totals = {key: sum(camera[key] for camera in self.cameras) for key in ("frames", "dropped_frames")}
        return vars(self) | totals | {"folder": str(self.folder)}

    def describe(self) -> str:
        rows = [
            [
                camera["surface"],
                "{direction}, {metres_per_pixel:.4g} m a pixel".format(**camera)
                if camera["direction"]
                else "not measurable",
                *(camera[key] for key in ("frames", "dropped_frames", "unconfirmed")),
            ]
            for camera in self.cameras
        ]
        events = f"{len(self.events):,} event{'s' * (len(self.events) != 1)}"
        repeats = f"; passes of known defects on later laps: {self.repeats:,}" * bool(self.repeats)
        return (
            f"{table(['surface', 'motion', 'examined', 'dropped', 'unconfirmed'], rows)}\n"
            f"{'Stopped after ' * self.stopped}{events}{repeats}\nWrote {printable(str(self.folder))}"
        )


class FrameDetector:
    def __init__(
        self, build: str | os.PathLike[str], options: ImageOptions, backend: str, confidence: float
    ) -> None:
        if backend not in BACKENDS:
            raise InputError(f"the backend {backend!r} is not available: choose from {', '.join(BACKENDS)}")
        self.build, self.backend, self.confidence, self.saturations = (
            load_build(build),
            backend,
            confidence,
            0,
        )
        self.options = options.over(self.build.options)
        if self.options.decoder in (None, "classes"):
            decoders = "|".join(name for name in CHOICES["decoder"] if name != "classes")
            raise InputError(f"monitor needs a detector's boxes: give --decoder {decoders}")
        self.preprocess = Preprocessor(self.build.interface.inputs, self.options)

    def __call__(self, frame: Frame) -> list[dict[str, Any]]:
        sample = picture_sample(f"frame {frame.number}", frame.picture, self.preprocess)
        outputs, saturations = run_sample(self.build, sample, self.backend)
        self.saturations += saturations
        found = detect(outputs, self.preprocess.shape, self.options, sample, self.confidence)
        return found.records(self.options)


@dataclass(frozen=True)
class Input:
    """The cameras, opened and measured."""

    feeds: Sequence[FileFeed | LiveFeed]
    views: list[View | None]
    frames: Iterable[tuple[int, Frame]]
    clock: Clock | None


def _open_files(
    cameras: Sequence[Camera], belt: Belt, stop: threading.Event, fps: float | None, every: int
) -> Input:
    feeds = [FileFeed(Path(camera.source), fps) for camera in cameras]
    views = [
        camera.view(takewhile(lambda _: not stop.is_set(), feed.frames()), belt.speed)
        for camera, feed in zip(cameras, feeds, strict=True)
    ]
    return Input(feeds, views, file_frames(feeds, every), None)


def _open_cameras(cameras: Sequence[Camera], belt: Belt, stop: threading.Event, stack: ExitStack) -> Input:
    clock, feeds = Clock(), []
    for camera in cameras:
        feeds.append(LiveFeed(camera.source, camera.surface, clock))
        stack.callback(feeds[-1].close)

    def measured(camera: Camera, feed: LiveFeed) -> View | None:
        deadline = clock() + MEASURING_SECONDS
        frames = live_frames([feed], lambda: stop.is_set() or clock() > deadline)
        view = camera.view((frame for _, frame in frames), belt.speed)
        if view is None and not stop.is_set() and not feed.lost:
            raise camera.unmeasured()
        return view

    return Input(feeds, list(map(measured, cameras, feeds)), live_frames(feeds, stop.is_set), clock)


def monitor(
    build: str | os.PathLike[str],
    sources: CameraSource | Sequence[CameraSource],
    *,
    belt_speed: float,
    belt_length: float | None = None,
    stop_time: float = 0,
    offset: PerCamera = None,
    direction: PerCamera = None,
    metres_per_pixel: PerCamera = None,
    surface: PerCamera = None,
    output: str | os.PathLike[str] = "monitor",
    confidence: float = CONFIDENCE,
    min_frames: int = MIN_FRAMES,
    every_lap: bool = False,
    every: int = 1,
    fps: float | None = None,
    backend: str = "golden",
    options: ImageOptions | None = None,
    on_event: Callable[[Event], None] | None = None,
    stop: threading.Event | None = None,
) -> MonitorResult:
    """Watches one or two video files or live cameras, and logs into a new folder under `output`.

    Distances are in metres and times in seconds. `on_event` gets each event once it is on the disk.
    Setting `stop` ends the run after the frame in hand.
    """
    belt = Belt(
        number("belt-speed", belt_speed, above=0),
        None if belt_length is None else number("belt-length", belt_length, above=0),
        number("stop-time", stop_time, least=0),
    )
    min_frames, every = int(number("min-frames", min_frames, least=1)), int(number("every", every, least=1))
    fps = None if fps is None else number("fps", fps, above=0)
    cameras = checked_cameras(sources, surface, offset, direction, metres_per_pixel)
    live, stop = is_live(cameras[0].source), stop or threading.Event()
    if live and (fps or every > 1):
        raise InputError("--fps and --every are for files: a live camera gives its newest frame, timed here")
    detector = FrameDetector(build, options or ImageOptions(), backend, confidence)

    with ExitStack() as stack:
        opened = (
            _open_cameras(cameras, belt, stop, stack)
            if live
            else _open_files(cameras, belt, stop, fps, every)
        )
        stations = [
            Station(camera, view, Tracker(min_frames), LapMemory(belt.length) if belt.length else None)
            for camera, view in zip(cameras, opened.views, strict=True)
        ]
        log = EventLog(Path(output))
        settings = {"belt": asdict(belt), "confidence": confidence, "min_frames": min_frames}
        log.write_summary(settings | {"cameras": [station.facts() for station in stations]})
        watch = Watch(
            belt, log, lambda index: class_name(index, detector.options), on_event, every_lap, opened.clock
        )
        for index, frame in stack.enter_context(tqdm(opened.frames, unit="frame", leave=False, disable=None)):
            if stop.is_set():
                break
            watch.examine(stations[index], frame, detector(frame))
        for station in stations:
            watch.finish(station)

    facts = [
        station.facts() | {"dropped_frames": feed.dropped, "lost": isinstance(feed, LiveFeed) and feed.lost}
        for station, feed in zip(stations, opened.feeds, strict=True)
    ]
    result = MonitorResult(log.folder, log.events, watch.repeats, facts, detector.saturations, stop.is_set())
    log.write_summary(settings | result.as_json() | {"events": len(log.events)})
    return result
