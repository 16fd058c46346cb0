"""The command, on generated video and a compiled detector."""

import csv
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import pytest
from belt_video import LENGTH, SCALE, SPEED, Defect, apart, film
from click.testing import CliRunner

import accelc
from accelc.cli import main

UPPER = [
    Defect("tear", 0.7),
    Defect("tear", 0.95),
    Defect("hole", 2.0, across=0.12),
    Defect("hole", 2.0, across=0.5),
    Defect("tear", 3.98, across=0.2),
]
LOWER = [Defect("hole", 0.7), Defect("tear", 3.1, length=0.35)]
GEOMETRY = "--direction", "right", "--metres-per-pixel", SCALE


def monitor(*arguments, status=0):
    arguments = ["monitor", "--belt-speed", SPEED, *arguments, "--json"]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def logs(folder):
    lines = Path(folder, "events.jsonl").read_text(encoding="utf-8").splitlines()
    with Path(folder, "events.csv").open(encoding="utf-8", newline="") as file:
        return list(map(json.loads, lines)), list(csv.DictReader(file))


def assert_one_event_each(events, defects, surface="upper"):
    own = [event for event in events if event["surface"] == surface]
    assert len(own) == len(defects)
    for defect in defects:
        (_,) = (
            event
            for event in own
            if event["name"] == defect.name
            and apart(event["position_m"], defect.position) < 0.02 * LENGTH
            and abs(event["across_m"] - defect.across) < 0.05
        )


@pytest.mark.parametrize("measured", [False, True])
def test_two_cameras_for_two_laps(detector, tmp_path, measured):
    upper = film(tmp_path / "upper side.mp4", UPPER, 17, hidden={12, 13, 14, 15, 41}, offset=0.2)
    lower = film(tmp_path / "нижняя.AVI", LOWER, 17, offset=2.3, direction="up", fps=8)
    geometry = [] if measured else ["--direction", "right,up", "--metres-per-pixel", SCALE]
    belt = "--belt-length", LENGTH, "--offset", "0.2,2.3", "--stop-time", 3
    result = monitor(detector, upper, lower, *belt, *geometry)
    events, rows = logs(result["folder"])
    assert_one_event_each(events, UPPER)
    assert_one_event_each(events, LOWER, "lower")
    assert events == result["events"] and result["repeats"] >= 7 and "warning" not in result
    assert (result["frames"], result["dropped_frames"]) == (170 + 136, 0)
    assert [camera["metres_per_pixel"] for camera in result["cameras"]] == pytest.approx(
        [SCALE] * 2, rel=0.02
    )
    assert [event["time_s"] for event in events] == sorted(event["time_s"] for event in events)
    for event, row in zip(events, rows, strict=True):
        assert (row["name"], float(row["position_m"])) == (event["name"], event["position_m"])
        # It is in its camera's view when it is logged, and then brakes over 0.75 m.
        assert apart(event["stop_location_m"] - 0.75, {"upper": 0.2, "lower": 2.3}[event["surface"]]) < 0.32
        assert apart(event["stop_location_m"], SPEED * event["time_s"] + 0.75 - event["position_m"]) < 1e-3
        shot = cv2.imread(str(Path(result["folder"], event["snapshot"]))).astype(int)
        assert ((shot[..., 2] - shot[..., 0]) * (1 if event["name"] == "tear" else -1) > 150).sum() > 30


@pytest.mark.parametrize("rough", [False, True])
def test_a_clean_belt(detector, tmp_path, rough):
    videos = [film(tmp_path / name, [], 3, rough=rough) for name in ("a.mp4", "b.mp4")]
    result = monitor(detector, *videos, "--offset", "0,2")
    assert logs(result["folder"]) == ([], []) and result["frames"] == 60


@pytest.mark.parametrize(
    ("direction", "fps", "rough"), [("left", 3, True), ("down", 50, True), ("up", 10, False)]
)
def test_the_speed_alone_is_enough(detector, tmp_path, direction, fps, rough):
    video = film(tmp_path / "a.mp4", UPPER[:2], 3, direction=direction, fps=fps, rough=rough)
    result = monitor(detector, video)
    assert result["cameras"][0]["direction"] == direction
    assert [event["position_m"] for event in result["events"]] == pytest.approx([0.7, 0.95], abs=0.03)


def test_a_long_tear_is_logged_once_and_before_it_ends(detector, tmp_path):
    video = film(tmp_path / "a.mp4", [Defect("tear", 1.5, length=2)], 13, hidden={30, 31, 32})
    (event,) = monitor(detector, video, *GEOMETRY, "--belt-length", LENGTH)["events"]
    assert not event["whole"] and event["time_s"] < 2 and 0.5 < event["position_m"] < 1


def test_every_lap(detector, tmp_path):
    video = film(tmp_path / "a.mp4", UPPER[:2], 11)
    events = monitor(detector, video, *GEOMETRY, "--belt-length", LENGTH, "--every-lap", "--every", 2)[
        "events"
    ]
    assert [(event["event"], event["defect"]) for event in events] == [(1, 1), (2, 2), (3, 1), (4, 2)]


def test_warnings(detector, tmp_path):
    video = film(tmp_path / "a.mp4", UPPER[:1], 3, fps=4)
    assert (
        "check --belt-speed, --direction"
        in monitor(detector, video, *GEOMETRY, "--direction", "left")["warning"]
    )
    assert (
        "0.11 m of the upper surface passed unexamined"
        in monitor(detector, video, *GEOMETRY, "--every", 6)["warning"]
    )


def test_fps_overrules_the_file(detector, tmp_path):
    video = film(tmp_path / "a.mp4", UPPER[:2], 6, speed=SPEED / 2)
    assert_one_event_each(monitor(detector, video, *GEOMETRY, "--fps", 20)["events"], UPPER[:2])


def test_damaged_frames_are_counted_and_move_nothing(detector, tmp_path):
    video = film(tmp_path / "a.avi", UPPER[:2], 4)
    content = bytearray(video.read_bytes())
    starts = [index for index in range(len(content)) if content.startswith(b"\xff\xd8\xff", index)]
    for start in starts[3:7]:
        size = int.from_bytes(content[start - 4 : start], "little")
        content[start : start + size] = bytes(size)
    video.write_bytes(content[: starts[35] - 8])
    result = monitor(detector, video, *GEOMETRY)
    assert (result["frames"], result["dropped_frames"]) == (31, 4 + 5)
    assert_one_event_each(result["events"], UPPER[:2])


def test_names_stay_text_and_runs_stay_apart(detector, tmp_path):
    names = ['=1+1,"x"', "../../трещина\n"]
    video = film(tmp_path / "a.mp4", [Defect("tear", 0.1), Defect("hole", 0.4)], 1)
    settings = {"belt_speed": SPEED, "direction": "right", "metres_per_pixel": SCALE}
    first = accelc.monitor(detector, video, **settings, options=accelc.image_options(names=names))
    events, rows = logs(first.folder)
    assert [event["name"] for event in events] == names
    assert [row["name"] for row in rows] == ["'" + names[0], repr(names[1])]
    before = {path: path.read_bytes() for path in Path("monitor").rglob("*.*")}
    assert sorted(path.name for path in before if path.suffix == ".jpg") == [
        "00001-upper-1-1-x.jpg",
        "00002-upper-трещина.jpg",
    ]
    assert accelc.monitor(detector, video, **settings).folder == Path("monitor/run-0002")
    assert before == {path: path.read_bytes() for path in before}


def test_ctrl_c(detector, tmp_path):
    video = film(tmp_path / "a.avi", UPPER, 60)
    arguments = [sys.executable, "-m", "accelc", "monitor", detector, video, "--belt-speed", SPEED, *GEOMETRY]
    with subprocess.Popen(
        list(map(str, arguments)), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        log = tmp_path / "monitor/run-0001/events.jsonl"
        while process.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        out, errors = process.communicate()
    assert process.returncode == 0 and b"Stopped after" in out and b"Traceback" not in errors
    events, rows = logs(log.parent)
    summary = json.loads((log.parent / "run.json").read_text())
    assert (
        summary["stopped"] and summary["events"] == len(events) == len(rows) == errors.count(b"stops at") > 0
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.mp4 --belt-speed 0", "--belt-speed is 0.0: give a number above 0"),
        ("a.mp4 --belt-length nan", "--belt-length"),
        ("a.mp4 --stop-time -1", "--stop-time"),
        ("a.mp4 --offset 1,2", "one for each camera"),
        ("a.mp4 --direction north", "choose from"),
        ("a.mp4 --direction left", "shows the belt moving right"),
        ("a.mp4 --decoder classes", "needs a detector"),
        ("a.mp4 -o a.mp4", "cannot write"),
        ("a.mp4 a.mp4", "need --offset"),
        ("a.mp4 a.mp4 a.mp4", "give one, or"),
        ("a.mp4 0", "share no clock"),
        ("missing.mp4", "does not exist"),
        ("broken.mp4", "cannot read"),
    ],
)
def test_bad_input_leaves_no_log(detector, tmp_path, arguments, message):
    film(tmp_path / "a.mp4", [], 1)
    (tmp_path / "broken.mp4").write_text("not a video")
    assert message in monitor(detector, *arguments.split(), status=2)["error"]
    assert not Path("monitor").exists()


def test_a_defect_is_not_placed_by_a_guess(detector, tmp_path):
    still = film(tmp_path / "a.mp4", [Defect("tear", 0)], 2, speed=0)
    assert "no steady motion" in monitor(detector, still, status=2)["error"]
