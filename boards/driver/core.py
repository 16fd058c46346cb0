"""The core's registers and its buffer in DDR, through pynq."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from accelc.boards.image_format import PAGE_BYTES, BoardImage
from accelc.errors import CheckFailed, InputError

REGISTER_BASE = 0x43C0_0000
REGISTER_BYTES = 0x1000
BITSTREAM = "vivado/accelc.bit"
POLL_SECONDS = 0.0002
GRACE_SECONDS = 1.0
"""Beyond the watchdog's time, which ends any frame unless DDR never answers."""

PathLike = str | os.PathLike[str]


class Counts(NamedTuple):
    cycles: int
    saturations: int


def _import_pynq() -> Any:
    try:
        import pynq
    except ImportError as error:
        raise InputError(
            f"the board backend needs pynq ({error}). Copy the build to a board that runs PYNQ, and there "
            "run `python3 accelc.pyz run . INPUT` as root; docs/board.md has the steps"
        ) from error
    return pynq


class Core:
    """Making one loads the bitstream: reading a register that no bitstream provides hangs the whole board."""

    def __init__(self, image: BoardImage, bitstream: PathLike | None) -> None:
        self._pynq, self._header = _import_pynq(), image.header
        self._map = image.description["registers"]
        self._buffer: Any = None
        self._start = 0
        path = Path(bitstream or image.folder / BITSTREAM).absolute()
        try:
            self._overlay = self._pynq.Overlay(str(path))
            self._registers = self._pynq.MMIO(REGISTER_BASE, REGISTER_BYTES)
        # The errors of pynq's parsers have no narrower class in common.
        except Exception as error:
            raise InputError(
                f"pynq cannot load {path} ({error}). Run as root, with {path.stem}.hwh beside it and no "
                f"{path.stem}.xsa. vivado/build.tcl makes the two; --bitstream names those of another build"
            ) from error

    def read(self, register: str) -> int:
        return int(self._registers.read(self._map["offsets"][register]))

    def write(self, register: str, value: int) -> None:
        # pynq refuses NumPy's integers.
        self._registers.write(self._map["offsets"][register], int(value))

    def status(self) -> dict[str, int]:
        word = self.read("STATUS")
        return {name: word >> shift & (1 << bits) - 1 for name, (shift, bits) in self._map["STATUS"].items()}

    def check_identity(self) -> None:
        found, wanted = self.read("ID"), int(self._header["core_id"])
        if found != wanted:
            raise InputError(
                f"the core's ID is {found:#010x}, and this build is for {wanted:#010x}: compile with the "
                "architecture and the accelc of the bitstream, or make a bitstream from this build"
            )

    def allocate(self) -> None:
        size = int(self._header["memory_bytes"])
        try:
            self._buffer = self._pynq.allocate((size + PAGE_BYTES,), np.uint8)
        except (RuntimeError, MemoryError) as error:
            raise InputError(
                f"pynq cannot allocate {size >> 20} MiB of contiguous memory ({error}): stop other programs "
                "that hold some, or raise cma= in the kernel's arguments"
            ) from error
        self._start = -self._buffer.physical_address % PAGE_BYTES
        # A dirty line could otherwise be evicted later, over what the core has written.
        self._buffer.flush()

    def put(self, offset: int, content: bytes) -> None:
        """The core's ports do not see the CPU's caches, so every write is flushed."""
        part = self._buffer[self._start + offset :][: len(content)]
        part[:] = np.frombuffer(content, np.uint8)
        part.flush()

    def get(self, offset: int, size: int) -> bytes:
        part = self._buffer[self._start + offset :][:size]
        part.invalidate()
        return bytes(part.data)

    def run(self, region: Mapping[str, Any]) -> Counts:
        if self.status()["busy"]:
            raise CheckFailed("the core is still busy with an earlier frame: load the bitstream again")
        self.write("BASE", self._buffer.physical_address + self._start + int(region["offset"]))
        self.write("SIZE", region["bytes"])
        self.write("CYCLE_LIMIT", region["cycle_limit"])
        self._command("start")
        try:
            status = self._wait(int(region["cycle_limit"]) / 1e6 / int(self._header["clock_mhz"]))
        except BaseException:
            # The buffer may be freed next, so the core must stop writing to it.
            self.write("CYCLE_LIMIT", 0)
            raise
        self._command("acknowledge")
        counts = Counts(self.read("CYCLES"), self.read("SATURATIONS"))
        if status["fault"]:
            fault = self._map["faults"].get(str(status["fault"]), status["fault"])
            unit = self._map["units"].get(str(status["faulty_unit"]), status["faulty_unit"])
            raise CheckFailed(
                f"the core stopped with fault {fault} in unit {unit} after {counts.cycles:,} cycles"
            )
        return counts

    def close(self) -> None:
        if self._buffer is not None:
            self._buffer.freebuffer()
            self._buffer = None

    def _command(self, name: str) -> None:
        self.write("CONTROL", 1 << self._map["CONTROL"][name][0])

    def _wait(self, seconds: float) -> dict[str, int]:
        deadline = time.monotonic() + seconds + GRACE_SECONDS
        while True:
            # The time is taken first, so that a process which slept past the deadline still looks once more.
            late, status = time.monotonic() > deadline, self.status()
            if status["done"]:
                return status
            if late:
                raise CheckFailed(
                    f"the core did not finish in {seconds + GRACE_SECONDS:.1f} s, nor did its watchdog end "
                    "the frame: DDR does not answer it. Restart the board, and run the self-test"
                )
            time.sleep(POLL_SECONDS)
