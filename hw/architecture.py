"""The parameters that the RTL is generated from, and the file that holds them."""

import tomllib
import zlib
from collections.abc import Sequence
from dataclasses import MISSING, asdict, dataclass, fields
from pathlib import Path

from accelc.errors import InputError
from accelc.golden.widths import BLOCK, WORD_BITS

FORMAT_VERSION = 1
ISA_VERSION = 2

WORD_BYTES = BLOCK * WORD_BITS // 8
ARRAY_INPUTS = 2 * BLOCK
AXI_PORTS = 4
WEIGHT_RING_WORDS = 512

SWITCH = (False, True)
ALLOWED: dict[str, Sequence[int]] = {
    "array_outputs": range(8, 65, 8),
    "accumulator_depth": (128, 256, 512, 1024),
    "scratchpad_banks": (4, 8),
    "scratchpad_kib": range(16, 1025, 16),
    "array_inputs": (BLOCK, 2 * BLOCK),
    "paired_products": SWITCH,
    "dense_winograd": SWITCH,
    "depthwise_winograd": SWITCH,
    "depthwise_lanes": (BLOCK, 2 * BLOCK),
    "vector_lanes": (BLOCK // 2, BLOCK),
    "axi_ports": (1, 2, AXI_PORTS),
    "clock_mhz": range(25, 251),
}
NEEDS = {
    "paired_products": ("array_inputs", 2 * BLOCK),
    "depthwise_winograd": ("depthwise_lanes", 2 * BLOCK),
}
"""What each switch requires when it is on."""


@dataclass(frozen=True)
class Architecture:
    array_outputs: int
    """Output channels that the array computes at once."""
    accumulator_depth: int
    """Pixels that stream past one set of weights."""
    scratchpad_banks: int
    scratchpad_kib: int
    array_inputs: int = 2 * BLOCK
    paired_products: bool = True
    """Two products from each of the array's DSPs."""
    dense_winograd: bool = True
    depthwise_winograd: bool = True
    depthwise_lanes: int = 2 * BLOCK
    """The vector unit's multipliers."""
    vector_lanes: int = BLOCK
    """Values that the vector unit's output stage finishes in a cycle."""
    axi_ports: int = AXI_PORTS
    clock_mhz: int = 150

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            allowed = ALLOWED[name]
            if type(value) is not type(allowed[0]):
                wanted = "true or false" if allowed is SWITCH else "a whole number"
                raise InputError(f"{name} is {value!r}: give {wanted}")
            if value not in allowed:
                nearest = min(allowed, key=lambda option: abs(option - value))
                raise InputError(f"{name} cannot be {value}: the nearest value that works is {nearest}")
        for switch, (name, needed) in NEEDS.items():
            if getattr(self, switch) and getattr(self, name) != needed:
                raise InputError(
                    f"{name} cannot be {getattr(self, name)} with {switch} on: the nearest value that works"
                    f" is {needed}, or set {switch} = false"
                )

    @property
    def array_blocks(self) -> int:
        return self.array_outputs // BLOCK

    @property
    def array_taps(self) -> int:
        """Blocks of inputs in one pass."""
        return self.array_inputs // BLOCK

    @property
    def array_rows(self) -> int:
        """DSPs in each column of the array."""
        return self.array_inputs // (1 + self.paired_products)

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
        return zlib.crc32(repr((ISA_VERSION, asdict(self) | {"clock_mhz": None})).encode())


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
    required = (field.name for field in fields(Architecture) if field.default is MISSING)
    if missing := [name for name in required if name not in table]:
        raise InputError(f"{path}: add a value for {', '.join(missing)}")
    try:
        return Architecture(**table)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
