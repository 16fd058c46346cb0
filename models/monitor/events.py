"""One run's folder: events as CSV and JSON lines, and their snapshots."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import cv2

from accelc.compiler.files import replacing, write_text
from accelc.compiler.listings import printable
from accelc.errors import InputError
from accelc.golden.graph import Array

FORMAT = 1
COLUMNS = (
    "event",
    "defect",
    "surface",
    "class",
    "name",
    "score",
    "time_s",
    "clock",
    "frame",
    "position_m",
    "across_m",
    "length_m",
    "width_m",
    "whole",
    "stop_location_m",
    "snapshot",
    "format",
)
FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]")
LONGEST_NAME = 40

Event = dict[str, Any]
"""Has the keys of `COLUMNS`."""


def _cell(value: Any) -> Any:
    """A spreadsheet takes a cell that starts with an apostrophe for text."""
    if isinstance(value, bool):
        return int(value)
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if FORMULA_START.match(text) else text


def _new_run_folder(parent: Path) -> Path:
    """Numbered after the last one. mkdir settles a race between two monitors."""
    parent.mkdir(parents=True, exist_ok=True)
    names = (re.fullmatch(r"run-([0-9]+)", path.name) for path in parent.iterdir())
    numbers = count(max((int(name[1]) for name in names if name), default=0) + 1)
    while True:
        folder = parent / f"run-{next(numbers):04}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


class EventLog:
    def __init__(self, parent: Path) -> None:
        try:
            self.folder = _new_run_folder(parent)
        except OSError as error:
            raise InputError(f"cannot write in {parent}: {error.strerror}; give another -o") from error
        self.events: list[Event] = []
        self._append("events.jsonl", "")
        self._append_row(COLUMNS)

    def _append(self, name: str, line: str) -> None:
        """On the disk at once: the power may go with the belt."""
        try:
            with (self.folder / name).open("ab") as file:
                file.write(line.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"cannot write {self.folder / name}: {error.strerror}") from error

    def _append_row(self, cells: Iterable[Any]) -> None:
        line = io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, cells))
        self._append("events.csv", line.getvalue())

    def add(self, facts: Mapping[str, Any], picture: Array) -> Event:
        """The snapshot comes first, so that whoever follows the log finds it."""
        number = len(self.events) + 1
        words = re.sub(r"\W+", "-", facts["name"])[:LONGEST_NAME].strip("-") or facts["class"]
        snapshot = f"snapshots/{number:05}-{facts['surface']}-{words}.jpg"
        with replacing(self.folder / snapshot) as partial:
            partial.write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())
        known = {**facts, "event": number, "snapshot": snapshot, "format": FORMAT}
        event = {column: known[column] for column in COLUMNS}
        self._append("events.jsonl", json.dumps(event) + "\n")
        self._append_row(event.values())
        self.events.append(event)
        return event

    def write_summary(self, facts: Mapping[str, Any]) -> None:
        write_text(self.folder / "run.json", json.dumps({"format": FORMAT, **facts}, indent=2) + "\n")


def describe_event(event: Event) -> str:
    return (
        f"{event['time_s']:.2f} s, {event['surface']}: {printable(event['name'])} {event['score']:.2f} at "
        f"{event['position_m']:.3f} m on the belt; stops at {event['stop_location_m']:.3f} m"
    )
