"""Builds and runs the C++ harness, which holds the memory model that latency figures come from."""

import subprocess
from pathlib import Path

from tqdm import tqdm

from accelc.boards.board import Board
from accelc.errors import CheckFailed
from accelc.sim.core_ports import WRAPPER, interface_header, wrapper_verilog
from accelc.sim.request import BASE, IDLE_LIMIT, Report, Request, Stress, Upset
from accelc.sim.verilator import (
    RESET_CYCLES,
    build_simulator,
    random_state_arguments,
    read_verilog,
    without_zero_power_up,
)

HARNESS_FOLDER = Path(__file__).parent / "harness"
RESPONSE_CODES = {"SLVERR": 2, "DECERR": 3}
NEVER = 2**64 - 1
SPEED_OPTIONS = ("-O3", "--no-assert")
OPTIMIZATION = "-O1"
"""Verilator has done the optimizing: -O2 doubles the build time, and runs no faster."""


def build_harness(
    verilog: Path, *, tracing: bool = False, covering: bool = False, optimized: bool = True
) -> Path:
    files = sorted([*HARNESS_FOLDER.glob("*.h"), *HARNESS_FOLDER.glob("*.cpp")])
    sources = {
        "core.v": without_zero_power_up(read_verilog(verilog)),
        "system.sv": wrapper_verilog(),
        "interface.h": interface_header(),
        **{file.name: file.read_text(encoding="utf-8") for file in files},
    }
    options = [*SPEED_OPTIONS, *(["--trace"] if tracing else []), *(["--coverage-line"] if covering else [])]
    return build_simulator(sources, WRAPPER, options, optimization=OPTIMIZATION if optimized else "-O0")


def _frame_settings(frame: Stress | Upset, cycle_limit: int, reset_at: int | None = None) -> dict[str, int]:
    return {
        "cycle_limit": cycle_limit,
        "error_start": frame.error_range.start,
        "error_end": frame.error_range.stop,
        "error_response": RESPONSE_CODES[frame.error_response],
        "reset_at": NEVER if reset_at is None else reset_at,
    }


def run_harness(
    request: Request, board: Board, expected_cycles: int | None, trace: bool, window: range
) -> Report:
    stress = request.stress
    settings = {
        "bytes_per_cycle": board.ddr_bytes_per_cycle,
        "base": BASE,
        "reset_cycles": RESET_CYCLES,
        **_frame_settings(stress, request.cycle_limit),
        "idle_limit": IDLE_LIMIT + stress.extra_latency,
        "trace": int(trace),
        "frames": stress.frames,
        "seed": stress.seed,
        "stall_share": stress.stall_share,
        "extra_latency": stress.extra_latency,
        "erratic": int(stress.erratic),
        "meddling": int(stress.meddling),
        "coverage": request.coverage,
        "waveform": request.waveform,
        "waveform_start": window.start,
        "waveform_end": window.stop,
    }
    if upset := stress.upset:
        for name, number in _frame_settings(upset, upset.cycle_limit, upset.reset_at).items():
            settings[f"upset_{name}"] = number
    kinds = {"tracing": bool(request.waveform), "covering": bool(request.coverage)}
    command = [
        str(build_harness(request.verilog, optimized=request.optimized, **kinds)),
        *random_state_arguments(stress.seed),
        *(f"{name}={value}" for name, value in settings.items()),
    ]
    report: Report = {}
    line = ""
    with (
        subprocess.Popen(command, cwd=request.folder, stdout=subprocess.PIPE, errors="replace") as process,
        tqdm(
            desc="Simulating", total=expected_cycles, unit="cycle", unit_scale=True, leave=False, disable=None
        ) as bar,
    ):
        assert process.stdout
        for line in process.stdout:
            name, _, value = line.strip().partition(" ")
            report[name] = value
            if name == "progress":
                bar.update(int(value) - bar.n)
    if process.returncode:
        raise CheckFailed(f"the simulator stopped with status {process.returncode}: {line.strip()}")
    return report
