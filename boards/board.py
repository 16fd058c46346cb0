"""A board: its chip's resources, its DDR and its default architecture."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from accelc.errors import InputError
from accelc.hw.architecture import Architecture, load_architecture

FOLDER = Path(__file__).parent
SUSTAINED_DDR_SHARE = 0.8


@dataclass(frozen=True)
class Resources:
    dsp: int
    bram36: float
    lut: int
    lut_memory: int
    ff: int
    logic_delay_ns: float


@dataclass(frozen=True)
class Board:
    name: str
    part: str
    clock_mhz: float
    ddr_mib: int
    ddr_peak_gb_s: float
    budget: Resources
    architecture: Architecture

    @property
    def ddr_bytes_per_cycle(self) -> float:
        return SUSTAINED_DDR_SHARE * self.ddr_peak_gb_s * 1e3 / self.clock_mhz

    def milliseconds(self, cycles: float) -> float:
        return cycles / self.clock_mhz / 1e3


def load_board(name: str) -> Board:
    files = {path.stem: path for path in sorted((FOLDER / "parts").glob("*.toml"))}
    path = files.get(name.lower())
    if path is None:
        raise InputError(f"unknown board {name!r}: choose from {', '.join(files)}")
    table = tomllib.loads(path.read_text(encoding="utf-8"))
    table["budget"] = Resources(**table["budget"])
    table["architecture"] = load_architecture(FOLDER / "architectures" / table["architecture"])
    return Board(name=path.stem, **table)
