"""What every command shares: --json, exit statuses, and the options that several take."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn, Protocol

import click

import accelc
from accelc.errors import AccelcError, CheckFailed, InputError

INTERRUPTED = 130
PATH = click.Path(path_type=Path)

Command = Callable[..., Any]


class Result(Protocol):
    """It may also have `failures`, which make the exit status 1, and a `warning`."""

    def as_json(self) -> dict[str, Any]: ...

    def describe(self) -> str: ...


def _fail(message: str, status: int, as_json: bool) -> NoReturn:
    if as_json:
        click.echo(json.dumps({"error": message}))
    click.echo(f"error: {message}", err=True)
    sys.exit(status)


class Commands(click.Group):
    """Turns every failure into one line and an exit status."""

    def main(self, args: Sequence[str] | None = None, *rest: Any, **settings: Any) -> Any:
        as_json = "--json" in (sys.argv[1:] if args is None else args)
        settings["standalone_mode"] = False
        try:
            sys.exit(super().main(args, *rest, **settings))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.UsageError as error:
            hint = f" See `{error.ctx.command_path} --help`." if error.ctx else ""
            _fail(error.format_message() + hint, InputError.exit_status, as_json)
        except click.Abort:
            _fail("interrupted", INTERRUPTED, as_json)
        except AccelcError as error:
            _fail(str(error), error.exit_status, as_json)
        except MemoryError:
            _fail("out of memory: use a smaller model or fewer inputs", InputError.exit_status, as_json)
        except OSError as error:
            _fail(str(error), InputError.exit_status, as_json)
        except Exception as error:
            if os.environ.get("ACCELC_TRACEBACK"):
                raise
            message = f"a defect in accelc ({type(error).__name__}: {error}); ACCELC_TRACEBACK=1 shows where"
            _fail(message, InputError.exit_status, as_json)


def reports(function: Callable[..., Result]) -> Command:
    """Prints the command's result, as text or with --json as one object."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
    @wraps(function)
    def command(as_json: bool, **arguments: Any) -> None:
        with redirect_stdout(sys.stderr):
            result = function(**arguments)
        notes = {
            "warning": getattr(result, "warning", None),
            "error": "; ".join(getattr(result, "failures", ())),
        }
        notes = {kind: text for kind, text in notes.items() if text}
        click.echo(json.dumps(result.as_json() | notes) if as_json else result.describe())
        for kind, text in notes.items():
            click.echo(f"{kind}: {text}", err=True)
        if "error" in notes:
            sys.exit(CheckFailed.exit_status)

    return command


IMAGE_OPTIONS = {
    "preset": (
        "NAME",
        "A family's image options: darknet, yolov5, ultralytics, yolox, imagenet or inception.",
    ),
    "color": ("rgb|bgr|grey", "The order of the input's channels."),
    "mean": ("M[,M,M]", "Subtracted from pixels in 0..255.  [default: 0]"),
    "std": ("S[,S,S]", "What the result is divided by.  [default: 1]"),
    "resize": ("MODE", "stretch, letterbox or letterbox-corner.  [default: stretch]"),
    "decoder": ("NAME", "yolo, yolov5, yolox, ultralytics or classes."),
    "anchors": ("W,H,...", "In input pixels, from the finest head to the coarsest."),
    "denoise": ("SIZE", "A recursive filter that reaches this many input pixels, such as 2.5; 0 for none."),
    "retinex": ("S[,S,...]", "MSRCR at these scales in input pixels, such as 15,80,250; 0 for none."),
    "key_parts": ("SIDE[,IOU]", "Tile the second input with patches around ORB key points, such as 16,0.7."),
}


def takes_image_options(function: Command) -> Command:
    """Passes them on as one argument, `options`."""

    @wraps(function)
    def command(**arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in IMAGE_OPTIONS}
        return function(options=accelc.image_options(**given), **arguments)

    decorated: Command = command
    for name, (metavar, text) in reversed(IMAGE_OPTIONS.items()):
        decorated = click.option("--" + name.replace("_", "-"), metavar=metavar, help=text)(decorated)
    return decorated


def parse_sizes(text: str) -> tuple[int, ...]:
    sizes = [size.strip() for size in text.strip().strip("[]()").lower().replace("x", ",").split(",")]
    if not all(size.isdecimal() and len(size) < 10 and int(size) > 0 for size in sizes):
        raise click.BadParameter(f"{text!r} is not a list of whole numbers above 0, such as 1,3,48,192.")
    return tuple(map(int, sizes))


def _input_shapes(
    _: click.Context, __: click.Parameter, texts: Sequence[str]
) -> dict[str | None, tuple[int, ...]]:
    shapes = {name or None: parse_sizes(sizes) for name, _, sizes in (text.rpartition("=") for text in texts)}
    if len(shapes) < len(texts):
        raise click.BadParameter("give it once for each input, as NAME=1,3,48,192.")
    return shapes


board_option = click.option(
    "--board", required=True, metavar="NAME|FILE", help="ax7z020, pynq-z2 or a board file."
)
arch_option = click.option("--arch", type=PATH, help="An architecture file, instead of the board's default.")
engines_option = click.option(
    "--engines",
    type=click.Choice(["auto", "gemm", "winograd"]),
    default="auto",
    show_default=True,
    help="Use Winograd where it wins, nowhere, or wherever it is legal.",
)
input_shape_option = click.option(
    "--input-shape",
    "input_shapes",
    multiple=True,
    metavar="[NAME=]1,3,H,W",
    callback=_input_shapes,
    help="The shape of an input whose sizes the model leaves open; once for each.",
)
