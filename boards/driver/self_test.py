"""The first thing to run on a board. Each step needs only what those before it have shown to work."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from accelc.boards.driver.core import Core, PathLike
from accelc.boards.driver.model import load_programs, read_programs
from accelc.boards.image_format import BoardImage
from accelc.errors import AccelcError, CheckFailed

PROBED_REGISTER = "CYCLE_LIMIT"
"""It keeps all 32 bits."""


@dataclass
class SelfTest:
    passed: dict[str, str] = field(default_factory=dict)
    """What each step found."""
    failed_step: str | None = None
    failures: tuple[str, ...] = ()

    def as_json(self) -> dict[str, Any]:
        return {"passed": self.passed, "failed_step": self.failed_step}

    def describe(self) -> str:
        lines = [f"{step}: passed, {found}" for step, found in self.passed.items()]
        return "\n".join(
            [*lines, f"{self.failed_step}: FAILED" if self.failed_step else "The self-test passed"]
        )


class _Steps:
    def __init__(self, folder: Path, bitstream: PathLike | None) -> None:
        self.folder, self.bitstream_path = folder, bitstream

    def files(self) -> str:
        self.image = image = BoardImage(self.folder)
        self.stored = image.file(image.header["self_test"])
        for program in image.tables["programs"]:
            image.file(program["instructions"])
            image.file(program["weights"])
        return "checksums match"

    def bitstream(self) -> str:
        self.core = Core(self.image, self.bitstream_path)
        return "loaded"

    def registers(self) -> str:
        self.core.check_identity()
        for value in (1 << bit for bit in range(32)):
            self.core.write(PROBED_REGISTER, value)
            if (found := self.core.read(PROBED_REGISTER)) != value:
                raise CheckFailed(f"{PROBED_REGISTER} reads {found:#010x} after {value:#010x} was written")
        return f"ID {self.core.read('ID'):#010x}"

    def round_trip(self) -> str:
        core, trip = self.core, self.image.header["round_trip"]
        core.allocate()
        size, destination = int(trip["bytes"]), int(trip["destination"])
        pattern = np.frombuffer(np.random.default_rng(0).bytes(size), np.uint8)
        core.put(int(trip["region"]["offset"]), self.image.tables["round_trip"].tobytes())
        core.put(int(trip["source"]), pattern.tobytes())
        core.put(destination, (~pattern).tobytes())
        core.run(trip["region"])
        wrong = np.flatnonzero(np.frombuffer(core.get(destination, size), np.uint8) != pattern)
        if len(wrong):
            raise CheckFailed(
                f"{len(wrong):,} of the {size:,} bytes that the core copied are wrong, "
                f"the first at {wrong[0]:,}"
            )
        return f"{size:,} bytes"

    def frame(self) -> str:
        core, cycles = self.core, 0
        load_programs(self.image, core)
        for number, program in enumerate(read_programs(self.image), 1):
            for tensor in program.inputs:
                core.put(tensor.offset, self.stored[tensor.stored :][: tensor.size])
            cycles += core.run(program.region).cycles
            for place, tensor in enumerate(program.outputs, 1):
                found = tensor.unpack(core.get(tensor.offset, tensor.size))
                if wrong := np.count_nonzero(found != tensor.unpack(self.stored, tensor.stored)):
                    raise CheckFailed(
                        f"{wrong:,} of {found.size:,} values differ from golden in output {place} of "
                        f"program {number}"
                    )
        return f"equal to golden in {cycles:,} cycles"


def self_test(build: PathLike, bitstream: PathLike | None = None) -> SelfTest:
    steps, result = _Steps(Path(build), bitstream), SelfTest()
    for name, step in {
        "files": steps.files,
        "bitstream": steps.bitstream,
        "registers": steps.registers,
        "DDR round trip": steps.round_trip,
        "stored frame": steps.frame,
    }.items():
        try:
            result.passed[name] = step()
        except AccelcError as error:
            result.failed_step, result.failures = name, (f"the self-test failed at {name}: {error}",)
            break
    if "bitstream" in result.passed:
        steps.core.close()
    return result
