"""The command line of the belt monitor."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import accelc
from accelc.command import PATH, Result, reports, takes_image_options


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM only sets the event, so that no log line is cut short."""
    stop = threading.Event()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def request(*_: Any) -> None:
        stop.set()
        restore()

    for number in usual:
        signal.signal(number, request)
    try:
        yield stop
    finally:
        restore()


@click.command()
@click.argument("build", type=PATH)
@click.argument("sources", nargs=-1, required=True, metavar="UPPER [LOWER]")
@click.option("--belt-speed", type=float, required=True, metavar="M/S")
@click.option(
    "--belt-length", type=float, metavar="M", help="Of the whole loop. Without it, no lap is known."
)
@click.option("--stop-time", default=0.0, show_default=True, metavar="S", help="From full speed to rest.")
@click.option("--offset", metavar="M[,M]", help="Each camera's distance downstream of a reference point.")
@click.option(
    "--direction", metavar="WAY[,WAY]", help="In the picture: up, down, left, right.  [default: measured]"
)
@click.option("--metres-per-pixel", metavar="M[,M]", help="In the camera's pixels.  [default: measured]")
@click.option("--surface", metavar="NAME[,NAME]", help="What each camera sees.  [default: upper,lower]")
@click.option(
    "-o", "--output", type=PATH, default="monitor", show_default=True, help="Gets a folder for each run."
)
@click.option("--confidence", type=click.FloatRange(0, 1), default=0.25, show_default=True, help="Of a box.")
@click.option("--min-frames", default=2, show_default=True, help="Frames that must show a defect.")
@click.option("--every-lap", is_flag=True, help="Log a known defect again each time it comes round.")
@click.option("--every", default=1, show_default=True, metavar="N", help="Examine every Nth frame of a file.")
@click.option("--fps", type=float, help="The rate at which the files were shot.  [default: their own]")
@click.option("--backend", default="golden", show_default=True, metavar="golden|rtl|cocotb")
@reports
@takes_image_options
def monitor(**arguments: Any) -> Result:
    """Log one event for each defect of a running belt.

    UPPER and LOWER show its two surfaces: video files, or live cameras by number, device or stream URL.
    Ctrl-C ends the run.
    """
    from tqdm import tqdm

    from accelc.models.monitor.events import describe_event

    with _stop_requests() as stop:
        return accelc.monitor(
            **arguments, stop=stop, on_event=lambda event: tqdm.write(describe_event(event), sys.stderr)
        )
