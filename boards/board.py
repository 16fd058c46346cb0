"""A board: its chip, its DDR and its default architecture. docs/exploration.md describes the file."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from accelc.boards.ps7 import ps7_settings
from accelc.boards.resources import Chip, Resources
from accelc.boards.sizing import largest_architecture, misfit
from accelc.errors import InputError
from accelc.hw.architecture import Architecture, load_architecture

FORMAT_VERSION = 1
FOLDER = Path(__file__).parent
SUSTAINED_DDR_SHARE = 0.8
USUAL_LUT_MEMORY_SHARE = 0.32
"""Data sheets do not list the LUTs that can be memory."""


@dataclass(frozen=True)
class Board:
    name: str
    part: str
    chip: Chip
    ddr_mib: int
    ddr_bits: int
    ddr_mhz: float
    architecture: Architecture
    text: str = field(compare=False, repr=False)
    """The board file, which a build keeps."""
    ps7: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """Vivado's settings of the processing system, if the file has them."""

    @property
    def clock_mhz(self) -> int:
        return self.architecture.clock_mhz

    @property
    def budget(self) -> Resources:
        return self.chip.budget(self.clock_mhz)

    @property
    def ddr_peak_gb_s(self) -> float:
        return 2 * self.ddr_mhz * self.ddr_bits / 8 / 1e3

    @property
    def ddr_bytes_per_cycle(self) -> float:
        return SUSTAINED_DDR_SHARE * self.ddr_peak_gb_s * 1e3 / self.clock_mhz

    @property
    def misfit(self) -> str | None:
        """Why the architecture would not fit, by the resource model, and the nearest that would."""
        reason = misfit(self.architecture, self.chip)
        return reason and f"the architecture does not fit {self.name}: {reason}"

    def milliseconds(self, cycles: float) -> float:
        return cycles / self.clock_mhz / 1e3

    def with_architecture(self, architecture: Architecture) -> "Board":
        return replace(self, architecture=architecture)


class Key(NamedTuple):
    accepts: Callable[[Any], object]
    wanted: str
    required: bool = True


def _count(meaning: str, required: bool = True) -> Key:
    return Key(lambda value: type(value) is int and value > 0, f"a whole number: {meaning}", required)


KEYS = {
    "part": Key(
        lambda value: type(value) is str and re.fullmatch(r"x[acq]7z\d{3}[a-z\d-]*", value, re.I | re.ASCII),
        'a Zynq-7000 part as Vivado names it, such as "xc7z020clg400-1"',
    ),
    "architecture": Key(lambda value: type(value) is str, "an architecture file's path, in quotes", False),
    "chip.dsp": _count("the chip's DSP slices"),
    "chip.bram36": _count("the chip's 36 Kb block RAMs"),
    "chip.lut": _count("the chip's look-up tables"),
    "chip.lut_memory": _count("the look-up tables that can be memory", required=False),
    "chip.ff": _count("the chip's flip-flops"),
    "ddr.mib": Key(lambda value: type(value) is int and 0 < value <= 1024, "the DDR's size, 1 to 1024 MiB"),
    "ddr.bits": Key(lambda value: type(value) is int and value in (16, 32), "the DDR's width, 16 or 32"),
    "ddr.mhz": Key(
        lambda value: type(value) in (int, float) and 100 <= value <= 667,
        "the DDR's clock, 100 to 667: half its data rate, so 533 for DDR3-1066",
    ),
}
"""A key in a table is written `table.key`."""


def _checked_values(table: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, entry in table.items():
        values |= {f"{name}.{key}": entry[key] for key in entry} if type(entry) is dict else {name: entry}
    version = values.pop("format_version", None)
    if version != FORMAT_VERSION:
        found = "" if version is None else f", and has {version!r}"
        raise InputError(f"it needs the line format_version = {FORMAT_VERSION} at the top{found}")
    for name, value in values.items():
        if name not in KEYS:
            raise InputError(f"{name} is not a key of a board file; they are {', '.join(KEYS)}")
        if not KEYS[name].accepts(value):
            raise InputError(f"{name} is {value!r}: give {KEYS[name].wanted}")
    for name, key in KEYS.items():
        if key.required and name not in values:
            raise InputError(f"{name} is missing: give {key.wanted}")
    return values


def _shipped(folder: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((FOLDER / folder).glob("*.toml"))}


def _default_architecture(named: str | None, chip: Chip, folder: Path) -> Architecture:
    if named is not None:
        return load_architecture(_shipped("architectures").get(named, folder / named))
    if largest := largest_architecture(chip):
        return largest
    raise InputError("no architecture fits its chip: check the figures under [chip], or use a larger part")


def parse_board(name: str, text: str, architecture: Architecture | None, folder: Path = Path()) -> Board:
    """`architecture` replaces the default, whose file, relative to `folder`, is then not read."""
    table = tomllib.loads(text)
    ps7 = ps7_settings(table.pop("ps7", {}))
    values = _checked_values(table)
    values.setdefault("chip.lut_memory", int(USUAL_LUT_MEMORY_SHARE * values["chip.lut"]))
    chip = Chip(**{key.removeprefix("chip."): values[key] for key in values if key.startswith("chip.")})
    return Board(
        name=name,
        part=values["part"],
        chip=chip,
        ddr_mib=values["ddr.mib"],
        ddr_bits=values["ddr.bits"],
        ddr_mhz=values["ddr.mhz"],
        architecture=architecture or _default_architecture(values.get("architecture"), chip, folder),
        text=text,
        ps7=ps7,
    )


def load_board(name: str | os.PathLike[str], architecture: Architecture | None = None) -> Board:
    """`name` is a shipped board's, or a board file's path. `architecture` replaces the board's default."""
    shipped = _shipped("parts")
    path = shipped.get(os.fspath(name).lower(), Path(name))
    if path.suffix.lower() != ".toml" and not path.is_file():
        raise InputError(
            f"unknown board {os.fspath(name)!r}: choose from {', '.join(shipped)}, or name a board file"
        )
    try:
        return parse_board(path.stem, path.read_text(encoding="utf-8-sig"), architecture, path.parent)
    except OSError as error:
        raise InputError(f"cannot read the board file {path}: {error.strerror}") from error
    except (ValueError, InputError) as error:
        raise InputError(f"the board file {path}: {error}") from error


def select_board(name: str | os.PathLike[str], arch: str | os.PathLike[str] | None) -> Board:
    """What `--board` and `--arch` mean together."""
    return load_board(name, None if arch is None else load_architecture(Path(arch)))
