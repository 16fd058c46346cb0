"""The entry point of accelc.pyz: `run` and `selftest` on a board that has only NumPy, Pillow and pynq.

The archive holds accelc's own modules, unchanged. Some import libraries for work that the board never does,
so while they load, each such library has a stand-in. Afterwards the program's other imports are not affected.
"""

import argparse
import inspect
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from accelc.boards.driver import pictures
from accelc.errors import AccelcError, CheckFailed, InputError

HOST_LIBRARIES = ("cv2", "threadpoolctl", "tomllib", "tqdm", "yaml")
IMPLEMENTED = {"cv2": pictures, "tqdm": SimpleNamespace(tqdm=lambda items, **_: items)}


class StandIn:
    """Any part of a library. Calling one that has no implementation here is refused by name."""

    loading = False

    def __init__(self, name: str, implemented: object = None) -> None:
        self._name, self._implemented = name, implemented

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        # An `except` clause needs a class.
        missing = type(name, (Exception,), {}) if name.endswith("Error") else StandIn(f"{self._name}.{name}")
        return getattr(self._implemented, name, missing)

    def __call__(self, *_: Any, **__: Any) -> None:
        if not StandIn.loading:
            library = self._name.partition(".")[0]
            raise InputError(
                f"accelc.pyz lacks {library}, which this input needs: give pictures, a .npy or an .npz"
            )


@contextmanager
def _stand_ins() -> Iterator[None]:
    real = {name: sys.modules[name] for name in HOST_LIBRARIES if name in sys.modules}
    stand_ins: dict[str, Any] = {name: StandIn(name, IMPLEMENTED.get(name)) for name in HOST_LIBRARIES}
    sys.modules.update(stand_ins)
    StandIn.loading = True
    try:
        yield
    finally:
        StandIn.loading = False
        for name in HOST_LIBRARIES:
            del sys.modules[name]
        sys.modules.update(real)


with _stand_ins():
    from accelc import running
    from accelc.boards.driver.model import BoardModel
    from accelc.boards.driver.self_test import self_test
    from accelc.boards.image_format import BoardImage
    from accelc.compiler.inputs.arrays import ARRAY_SUFFIXES
    from accelc.compiler.inputs.options import ImageOptions, image_options
    from accelc.compiler.inputs.samples import Source, as_path
    from accelc.on_board import BoardBuild, missing_steps

__all__ = ["BoardImage", "BoardModel", "image_options", "run", "self_test"]

IMAGE_OPTIONS = [name for name in inspect.signature(image_options).parameters if name != "names"]


def run(
    build: str | os.PathLike[str], inputs: Source, *, options: ImageOptions | None = None, **others: Any
) -> running.RunResult:
    """`accelc.run` with the board backend."""
    path = as_path(inputs)
    if path is not None and path.suffix.lower() not in ARRAY_SUFFIXES:
        recorded = BoardBuild(Path(build), None).options
        if refusal := missing_steps((options or ImageOptions()).over(recorded)):
            raise InputError(refusal)
    return running.run(build, inputs, backend="board", options=options, **others)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="accelc.pyz", description="Runs a build of accelc on this board. Needs root.")
    commands = parser.add_subparsers(dest="command", required=True)
    testing = commands.add_parser("selftest", help="Check the registers, DDR and a stored frame.")
    run_command = commands.add_parser("run", help="Run a picture, a folder of them, a .npy or an .npz.")
    for command in (testing, run_command):
        command.add_argument("build", type=Path, metavar="BUILD")
        command.add_argument("--bitstream", type=Path, help="Instead of BUILD/vivado/accelc.bit.")
        command.add_argument("--json", action="store_true", help="Print one JSON object and nothing else.")
    run_command.add_argument("inputs", type=Path, metavar="INPUT")
    run_command.add_argument("--backend", choices=["board"])
    run_command.add_argument("-o", "--output", type=Path, help="An .npz for the model's outputs.")
    run_command.add_argument("--confidence", type=float, default=running.CONFIDENCE, help="Of a box.")
    run_command.add_argument("--results", type=Path, default="results", help="The folder to draw boxes into.")
    for name in IMAGE_OPTIONS:
        run_command.add_argument(f"--{name.replace('_', '-')}", help="As for `accelc run`.")
    return parser


def _result(arguments: Sequence[str]) -> Any:
    given = vars(_parser().parse_args(arguments))
    if given["command"] == "selftest":
        return self_test(given["build"], given["bitstream"])
    if not 0 <= given["confidence"] <= 1:
        raise InputError(f"--confidence is {given['confidence']:g}: give a number from 0 to 1")
    passed = {
        name: given[name] for name in ("build", "inputs", "output", "confidence", "results", "bitstream")
    }
    return run(
        **passed, options=image_options(**{name: given[name] for name in IMAGE_OPTIONS}), keep_outputs=False
    )


def main(arguments: Sequence[str]) -> int:
    """Prints and exits as the full `accelc` does."""
    try:
        result = _result(arguments)
        facts, text, status = result.as_json(), result.describe(), CheckFailed.exit_status
        notes = {
            "warning": getattr(result, "warning", None),
            "error": "; ".join(getattr(result, "failures", ())),
        }
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("ACCELC_TRACEBACK"):
            raise
        facts, text, status = {}, "", getattr(error, "exit_status", InputError.exit_status)
        notes = {"error": str(error) if isinstance(error, AccelcError) else repr(error)}
    notes = {kind: note for kind, note in notes.items() if note}
    if text := json.dumps(facts | notes) if "--json" in arguments else text:
        print(text)
    for kind, note in notes.items():
        print(f"{kind}: {note}", file=sys.stderr)
    return status if "error" in notes else 0
