"""Runs one frame on the generated Verilog, from the start bit to the done bit."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from amaranth.lib import data

from accelc.boards.board import Board
from accelc.errors import CheckFailed, InputError
from accelc.hw.isa.encoding import decode
from accelc.hw.registers import STATUS, Fault, Register, Unit
from accelc.sim.harness_backend import run_harness
from accelc.sim.request import (
    BASE,
    IMAGE_FILE,
    RESULT_FILE,
    TRACE_FILE,
    UPSET_FILE,
    Report,
    Request,
    Stress,
    Upset,
)
from accelc.sim.trace import Trace, parse_trace

__all__ = ["Ending", "FrameResult", "Stress", "Trace", "Upset", "simulate"]

BEAT_BYTES = 8
COUNTER_TOLERANCE = 16
"""The core's own count may differ from the harness's by the registers between it and the ports."""
EVERY_CYCLE = range(2**62)
UNSTRESSED = Stress()
UNGUARDED_STATUS = data.StructLayout(STATUS.members | {"fault": 3})
"""Of a core that has no SIZE register. Older builds carry one."""


class Ending(NamedTuple):
    """What STATUS says after an upset. A reset leaves it not `done`."""

    done: bool
    fault: Fault
    unit: Unit
    cycles: int


@dataclass(frozen=True)
class FrameResult:
    memory: bytes
    cycles: int
    busy: dict[Unit, int]
    stalled: dict[Unit, int]
    saturations: int
    read_bytes: int
    written_bytes: int
    trace: Trace | None
    upset: Ending | None = None


def simulate(
    verilog: Path,
    memory: bytes,
    board: Board,
    *,
    backend: str = "rtl",
    cycle_limit: int,
    expected_cycles: int | None = None,
    waveform: Path | None = None,
    waveform_cycles: range = EVERY_CYCLE,
    trace: bool = False,
    stress: Stress = UNSTRESSED,
    writable: Sequence[range] | None = None,
    coverage: Path | None = None,
    optimized: bool = True,
) -> FrameResult:
    """Raises CheckFailed on a fault, a timeout or a breach of AXI.

    `memory` is the whole image: an access beyond it fails, and so does a change to any byte outside
    `writable`. `expected_cycles` sizes the progress bar. `waveform` is a VCD file to write, over
    `waveform_cycles` counted from power-up. `coverage` is a file for Verilator's counts of branches.
    A simulator that is not `optimized` builds sooner and runs slower.
    """
    beyond_stalls = replace(stress, seed=0, stall_share=0.0, extra_latency=0, erratic=False) != UNSTRESSED
    _check_options(backend, trace or beyond_stalls or waveform_cycles != EVERY_CYCLE or bool(coverage))
    if trace and stress.meddling:
        raise InputError("a trace would miss the cycles in which the host meddles: leave one of them out")
    if len(memory) > min(board.ddr_mib << 20, 2**32 - BASE):
        raise InputError(f"the image takes {len(memory) >> 20} MiB, but {board.name} has {board.ddr_mib}")
    if waveform:
        waveform = _writable(waveform)
    with tempfile.TemporaryDirectory(prefix="accelc-") as scratch:
        request = Request(
            verilog, Path(scratch), cycle_limit, stress, waveform, coverage and coverage.absolute(), optimized
        )
        images = {IMAGE_FILE: memory} | ({UPSET_FILE: stress.upset.memory} if stress.upset else {})
        for name, image in images.items():
            (request.folder / name).write_bytes(bytes(image) + bytes(-len(image) % BEAT_BYTES))
        if backend == "rtl":
            report = run_harness(request, board, expected_cycles, trace, waveform_cycles)
        else:
            from accelc.sim.cocotb_backend import run_cocotb

            report = run_cocotb(request)
        if "violation" in report:
            raise CheckFailed(f"the core broke a rule of its buses: {report['violation']}")
        upset = _upset_ending(report) if stress.upset else None
        _check_ending(report)
        result = (request.folder / RESULT_FILE).read_bytes()[: len(memory)]
        if writable is not None:
            _check_guards(memory, result, writable)
        return FrameResult(
            memory=result,
            cycles=int(report["cycles"]),
            busy={unit: _register(report, Register.BUSY + 4 * unit) for unit in Unit},
            stalled={unit: _register(report, Register.STALLED + 4 * unit) for unit in Unit},
            saturations=_register(report, Register.SATURATIONS),
            read_bytes=int(report["read_bytes"]),
            written_bytes=int(report["written_bytes"]),
            trace=parse_trace((request.folder / TRACE_FILE).read_bytes()) if trace else None,
            upset=upset,
        )


def _check_options(backend: str, needs_harness: bool) -> None:
    if backend not in ("rtl", "cocotb"):
        raise InputError(f"unknown simulation backend {backend!r}: choose rtl or cocotb")
    if backend == "cocotb" and needs_harness:
        raise InputError("profiles, faults and waveform windows need the memory model: use the rtl backend")


def _writable(waveform: Path) -> Path:
    """Verilator would run on without a word if it could not open the file."""
    try:
        waveform.open("ab").close()
    except OSError as error:
        raise InputError(f"cannot write {waveform}: {error.strerror}") from error
    return waveform.absolute()


def _register(report: Report, offset: int) -> int:
    return int(report[f"register_{int(offset)}"])


def _check_guards(before: bytes, after: bytes, writable: Sequence[range]) -> None:
    changed = np.frombuffer(before, np.uint8) != np.frombuffer(after, np.uint8)
    for span in writable:
        changed[span.start : span.stop] = False
    if changed.any():
        raise CheckFailed(f"the frame wrote outside its tensors, first at image offset {changed.argmax():,}")


def _upset_ending(report: Report) -> Ending:
    status = decode(STATUS, int(report[f"upset_register_{int(Register.STATUS)}"]))
    cycles = int(report["upset_cycles"])
    if status["busy"]:
        raise CheckFailed(f"the core is still busy {cycles:,} cycles into an upset frame")
    return Ending(bool(status["done"]), Fault(status["fault"]), Unit(status["faulty_unit"]), cycles)


def _check_ending(report: Report) -> None:
    cycles = int(report["cycles"])
    layout = STATUS if _register(report, Register.SIZE) else UNGUARDED_STATUS
    status = decode(layout, _register(report, Register.STATUS))
    if status["fault"] not in (Fault.NONE, Fault.TIMEOUT):
        fault, unit = Fault(status["fault"]).name, Unit(status["faulty_unit"]).name
        raise CheckFailed(f"the core stopped with fault {fault} in unit {unit} after {cycles:,} cycles")
    if report["ending"] != "done" or status["fault"]:
        units = ", ".join(unit.name for unit in Unit if status["unfinished"] >> unit & 1) or "none"
        symptom = "made no more progress" if report["ending"] == "stuck" else "passed its cycle limit"
        raise CheckFailed(f"the frame {symptom} after {cycles:,} cycles; unfinished units: {units}")
    if not status["done"]:
        raise CheckFailed(f"the interrupt rose after {cycles:,} cycles, but STATUS does not say done")
    counted = _register(report, Register.CYCLES)
    if (cycles - counted + COUNTER_TOLERANCE) % 2**32 > 2 * COUNTER_TOLERANCE:
        raise CheckFailed(f"the core counted {counted:,} cycles for a frame that took {cycles:,}")
