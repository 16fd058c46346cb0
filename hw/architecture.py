"""The parameters that the RTL is generated from, and the file that holds them."""

import tomllib
import zlib
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from accelc.errors import InputError
from accelc.golden.widths import BLOCK, WORD_BITS

FORMAT_VERSION = 1
ISA_VERSION = 1

WORD_BYTES = BLOCK * WORD_BITS // 8
ARRAY_INPUTS = 2 * BLOCK
AXI_PORTS = 4

ALLOWED = {
    "array_outputs": range(8, 57, 8),
    "accumulator_depth": (128, 256, 512, 1024),
    "scratchpad_banks": (4, 8),
    "scratchpad_kib": range(16, 1025, 16),
}


@dataclass(frozen=True)
class Architecture:
    array_outputs: int
    """Output channels that the array computes at once, from 16 inputs."""
    accumulator_depth: int
    """Pixels that stream past one set of weights."""
    scratchpad_banks: int
    scratchpad_kib: int

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if type(value) is not int:
                raise InputError(f"{name} is {value!r}: give a whole number")
            if value not in ALLOWED[name]:
                nearest = min(ALLOWED[name], key=lambda allowed: abs(allowed - value))
                raise InputError(f"{name} cannot be {value}: the nearest value that works is {nearest}")

    @property
    def array_blocks(self) -> int:
        return self.array_outputs // BLOCK

    @property
    def scratchpad_words(self) -> int:
        return self.scratchpad_kib * 1024 // WORD_BYTES

    @property
    def winograd_tiles(self) -> int:
        """Tiles in one dense Winograd instruction: the accumulators hold two rows of four positions."""
        return self.accumulator_depth // 8

    @property
    def identifier(self) -> int:
        """The ID register: equal wherever the same programs run."""
        return zlib.crc32(repr((ISA_VERSION, asdict(self))).encode())


def load_architecture(path: Path) -> Architecture:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the architecture file {path}: {error}") from error
    if table.pop("format_version", None) != FORMAT_VERSION:
        raise InputError(f"{path} needs the line format_version = {FORMAT_VERSION}")
    names = [field.name for field in fields(Architecture)]
    if unknown := [name for name in table if name not in names]:
        raise InputError(f"{path}: {unknown[0]} is not a parameter; they are {', '.join(names)}")
    if missing := [name for name in names if name not in table]:
        raise InputError(f"{path}: add a value for {', '.join(missing)}")
    try:
        return Architecture(**table)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
