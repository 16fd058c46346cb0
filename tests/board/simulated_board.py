"""Builds and runs the board side's programs, against the Verilated core or against none."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zlib
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import PIL
import pytest

from accelc.boards.board import load_board
from accelc.boards.image_format import CHECKED_FROM, HEADER, IMAGE_FILE
from accelc.core_cache import core_verilog
from accelc.deploying import runtime_files
from accelc.hw.registers import STATUS
from accelc.sim import harness_backend
from accelc.sim.cache import cached, digest
from accelc.sim.core_ports import WRAPPER, field_mask, interface_header, wrapper_verilog
from accelc.sim.verilator import RESET_CYCLES, build_simulator, random_state_arguments, without_zero_power_up

HERE = Path(__file__).parent
BOARD = load_board("ax7z020")
STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
SANITIZED = ("-O1", "-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
ARM_GCC = "arm-linux-gnueabihf-gcc"
CORTEX_A9 = ("-O2", "-mcpu=cortex-a9", "-mfpu=vfpv3", "-mfloat-abi=hard")
PYNQ_VERSION = "3.1.2"
RESULTS = (
    "OK",
    "NO_FILE",
    "DAMAGED",
    "WRONG_CORE",
    "NO_MEMORY",
    "UNSUPPORTED",
    "BAD_INPUT",
    "FAULT",
    "TIMEOUT",
)


def unavailable(reason):
    """CI must run every test."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def tool(name):
    return shutil.which(name) or unavailable(f"{name} is not installed; .ci/run names its package")


@cache
def core_server():
    constants = {
        "double BYTES_PER_CYCLE": BOARD.ddr_bytes_per_cycle,
        "int RESET_CYCLES": RESET_CYCLES,
        "int DONE_MASK": field_mask(STATUS, "done"),
        "int CORE_BUSY_MASK": field_mask(STATUS, "busy"),
    }
    sources = {
        "core.v": without_zero_power_up(core_verilog(BOARD.architecture)),
        "system.sv": wrapper_verilog(),
        "interface.h": interface_header(),
        **{path.name: path.read_text() for path in sorted(harness_backend.HARNESS_FOLDER.glob("*.h"))},
        "core_server.cpp": "".join(f"constexpr {name} = {value};\n" for name, value in constants.items())
        + (HERE / "core_server.cpp").read_text(),
    }
    options = harness_backend.SPEED_OPTIONS
    return build_simulator(sources, WRAPPER, options, optimization=harness_backend.OPTIMIZATION)


@contextmanager
def _core(defect):
    """The variables that tell a client of the server's descriptors."""
    with tempfile.NamedTemporaryFile() as view:
        command = [core_server(), view.name, defect, *random_state_arguments(0)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            ends = {"CORE_REQUESTS": server.stdin, "CORE_REPLIES": server.stdout, "CORE_VIEW": view}
            yield {name: end.fileno() for name, end in ends.items()}
        assert server.returncode == 0


def execute(command, *, defect=None, folder=None, **variables):
    """With a `defect`, even "none", the program has the simulated core."""

    def attempt(descriptors):
        environment = os.environ | {name: str(value) for name, value in (variables | descriptors).items()}
        return subprocess.run(
            list(map(str, command)),
            cwd=folder,
            env=environment,
            pass_fds=list(descriptors.values()),
            capture_output=True,
            errors="replace",
            timeout=1800,
        )

    if defect is None:
        return attempt({})
    with _core(defect) as descriptors:
        return attempt(descriptors)


def c_program(compiler, flags, own, extra=()):
    """The runtime as a build has it. `own` picks its mains and platforms, and `extra` adds files."""
    files = {name: content.decode() for name, content in runtime_files().items()}
    files |= {path.name: path.read_text().replace('"../', '"') for path in (HERE / "core_client.h", *extra)}
    if "bsp.h" in files:
        files |= dict.fromkeys(("ff.h", "sleep.h", "xil_cache.h", "xil_io.h"), files["bsp.h"])
    optional = ("main_linux.c", "linux_platform.c", "main_standalone.c")
    sources = [name for name in files if name.endswith(".c") and (name in own or name not in optional)]
    command = [tool(compiler), *STRICT, *flags, *sources, "-lm", "-o", "program"]

    def fill(entry):
        for name, text in files.items():
            (entry / name).write_text(text)
        result = execute(command, folder=entry)
        assert result.returncode == 0, result.stderr

    return cached("test-programs", digest(*command, *files.values()), fill) / "program"


@cache
def _probe_program():
    return c_program("cc", SANITIZED, (), [HERE / "runtime_probe.c"])


def probe(*commands, defect=None):
    """The lines that runtime_probe.c prints, under ASan and UBSan."""
    result = execute([_probe_program(), *commands], defect=defect, ASAN_OPTIONS="allocator_may_return_null=1")
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def failures(lines):
    """For each command that failed: its result's name, and the message."""
    failed = (line.split(" ", 3) for line in lines if line.startswith("failed "))
    return [(dict(enumerate(RESULTS)).get(int(code), code), message) for _, _, code, message in failed]


def numbers(lines, kind):
    return np.array([line.split()[1:] for line in lines if line.startswith(f"{kind} ")], float)


def box_rows(detections):
    return np.array([[box["class"], box["score"], *box["box"]] for box in detections], float)


def joined_floats(arrays):
    return np.concatenate([np.ravel(array) for array in arrays]).astype(np.float32)


@cache
def pynq_source():
    def fill(entry):
        options = ("--quiet", "--no-deps", "--no-build-isolation", "--dest", entry)
        result = execute([sys.executable, "-m", "pip", "download", *options, f"pynq=={PYNQ_VERSION}"])
        if result.returncode:
            unavailable(f"pip cannot download PYNQ's source: {result.stderr[-500:]}")
        with tarfile.open(package := next(entry.glob("*.tar.gz"))) as archive:
            archive.extractall(entry, [item for item in archive if item.name.endswith(".py")], filter="data")
        package.unlink()

    return cached("pynq", PYNQ_VERSION, fill) / f"pynq-{PYNQ_VERSION}" / "pynq"


def with_pynq(arguments, folder, *, defect="none", libraries=()):
    """Runs Python where it can import pynq."""
    path = os.pathsep.join(map(str, [HERE / "pynq_stand_in", *libraries]))
    command = [sys.executable, "-B", *arguments]
    return execute(command, defect=defect, folder=folder, PYNQ_SOURCE=pynq_source(), PYTHONPATH=path)


def on_pynq_board(build, *arguments, folder, defect="none"):
    """Runs the build's accelc.pyz in a Python that has NumPy, Pillow, pynq and nothing else."""
    with tempfile.TemporaryDirectory() as libraries:
        site = Path(np.__file__).parents[1]
        for package in (Path(np.__file__).parent, Path(PIL.__file__).parent, *site.glob("*.libs")):
            Path(libraries, package.name).symlink_to(package)
        return with_pynq(
            ["-S", build / "accelc.pyz", *arguments], folder, defect=defect, libraries=[libraries]
        )


def resealed(content):
    """A changed board.bin, with the checksum that it now needs."""
    content = bytearray(content)
    np.frombuffer(content, HEADER, 1)["checksum"] = zlib.crc32(content[CHECKED_FROM:])
    return bytes(content)


@contextmanager
def editing_header(build):
    content = bytearray((build / IMAGE_FILE).read_bytes())
    yield np.frombuffer(content, HEADER, 1)[0]
    (build / IMAGE_FILE).write_bytes(resealed(content))
