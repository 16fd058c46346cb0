"""What `simulate` asks of a backend. Each answers with a Report, and with files in the scratch folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

BASE = 0x1234_5000
"""Where the image sits. Not a round number, so that an address which ignores it, or ORs it in, goes wrong."""
IDLE_LIMIT = 50_000
"""Cycles without a transfer, an instruction or a busy unit, after which the core counts as stuck."""
IMAGE_FILE = "image.bin"
UPSET_FILE = "upset.bin"
RESULT_FILE = "result.bin"
TRACE_FILE = "trace.bin"

Report = dict[str, str]
"""`violation`; or `ending` (done, late, stuck, reset), `cycles`, `read_bytes`, `written_bytes` and a
`register_OFFSET` for each reported register. Those of an upset start with `upset_`."""

ErrorResponse = Literal["SLVERR", "DECERR"]


@dataclass(frozen=True)
class Upset:
    """A frame that runs just before the one that counts, and may go wrong."""

    memory: bytes
    cycle_limit: int
    error_range: range = range(0)
    error_response: ErrorResponse = "SLVERR"
    reset_at: int | None = None
    """The cycle in which the core and the memory's ports are reset."""


@dataclass(frozen=True)
class Stress:
    """Conditions for tests. The defaults are the fixed memory model, which all figures come from."""

    seed: int = 0
    """Of the stalls, the latencies and the core's state at power-up."""
    stall_share: float = 0.0
    """The chance that an AXI channel holds back its ready or valid in a cycle."""
    extra_latency: int = 0
    """Each burst takes up to this many cycles more."""
    error_range: range = range(0)
    """A burst that touches these offsets of the image gets `error_response`."""
    error_response: ErrorResponse = "SLVERR"
    frames: int = 1
    """Runs the image this many times with no reset between, and reports the last."""
    erratic: bool = False
    """Channels also stall for long spells, and each port has habits of its own: see harness/hostility.h."""
    meddling: bool = False
    """The host sets the start bit, BASE and SIZE again and again while the core is busy."""
    upset: Upset | None = None


@dataclass(frozen=True)
class Request:
    verilog: Path
    folder: Path
    cycle_limit: int
    stress: Stress
    waveform: Path | None
    coverage: Path | None = None
    optimized: bool = True
