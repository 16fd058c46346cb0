"""Runs cocotb tests on an Amaranth component, or on a Verilog file, under Verilator."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cocotb
import find_libpython
from amaranth.back import verilog
from amaranth.lib import wiring
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotb_tools import config

from accelc.errors import AccelcError, CheckFailed
from accelc.sim.verilator import (
    RESET_CYCLES,
    build_simulator,
    random_state_arguments,
    read_verilog,
    without_zero_power_up,
)

CLOCK_PERIOD_NS = 10
LOG_LINES_SHOWN = 60


def run_bench(
    component: wiring.Component | Path,
    test_module: str,
    *,
    top: str = "top",
    testcase: str | None = None,
    env: Mapping[str, str] | None = None,
    waveform: Path | None = None,
    seed: int = 1,
) -> None:
    """Runs the cocotb tests of `test_module` (or only `testcase`), and raises CheckFailed if any fails.

    One pytest file holds both halves. The cocotb tests' names must not start with `test_`:

        @cocotb.test(timeout_time=1, timeout_unit="ms")
        async def adds(dut):
            dut.operands__valid.value = 0
            await start_and_reset(dut)
            ...

        def test_adder():
            run_bench(Adder(16), __name__, env={"WIDTH": "16"})

    The bench sees the top level's ports only, named by their signature paths joined with `__`. Inputs,
    memories, and registers without a reset start at random values drawn from `seed`, which also seeds
    `random`. `env` reaches the bench as `os.environ`. `waveform` is a VCD file to write, with every signal.
    """
    if isinstance(component, Path):
        design = read_verilog(component)
    else:
        design = verilog.convert(component, name=top, emit_src=False)
    simulator = _build(design, top, tracing=waveform is not None)
    command = [str(simulator), *random_state_arguments(seed)]
    if waveform:
        command += ["--trace", "--trace-file", str(waveform.absolute())]
    with tempfile.TemporaryDirectory(prefix="accelc-") as scratch:
        results = Path(scratch) / "results.xml"
        environment = {
            **os.environ,
            **_embedding_environment(),
            "COCOTB_TOPLEVEL": top,
            "COCOTB_TEST_MODULES": test_module,
            "COCOTB_RESULTS_FILE": str(results),
            "COCOTB_RANDOM_SEED": str(seed),
            **({"COCOTB_TEST_FILTER": rf"\.{re.escape(testcase)}(/.*)?$"} if testcase else {}),
            **(env or {}),
        }
        process = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        )
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    failed = [case.get("name", "") for case in cases if case.find("failure") is not None]
    failed += [case.get("name", "") for case in cases if case.find("error") is not None]
    if failed or process.returncode or not cases:
        ending = "\n".join(process.stdout.splitlines()[-LOG_LINES_SHOWN:])
        raise CheckFailed(
            f"bench {test_module} failed ({', '.join(failed) or 'no test finished'}):\n{ending}"
        )


async def start_and_reset(dut: Any) -> None:
    """Starts `clk`, and returns at the rising edge after which `rst` is low."""
    dut.rst.value = 1
    Clock(dut.clk, CLOCK_PERIOD_NS, "ns").start(start_high=False)
    await ClockCycles(dut.clk, RESET_CYCLES)
    dut.rst.value = 0


def _build(design: str, top: str, *, tracing: bool) -> Path:
    main = (config.share_dir / "lib" / "verilator" / "verilator.cpp").read_text(encoding="utf-8")
    # Making every signal public, as cocotb's own runner does, would keep Verilator from optimizing.
    ports = re.search(rf"^module {re.escape(top)}\s*\((.*?)\);", design, re.MULTILINE | re.DOTALL)
    names = re.findall(r"(\w+)\s*(?:,|$)", ports[1]) if ports else []
    public = "".join(f'public_flat_rw -module "{top}" -var "{name}"\n' for name in names)
    sources = {
        "ports.vlt": f"`verilator_config\n{public}",
        "design.v": without_zero_power_up(design),
        "main.cpp": f"// cocotb {cocotb.__version__}\n{main}",
    }
    options = ["--vpi", "-LDFLAGS", "-Llibraries -lcocotbvpi_verilator -Wl,--allow-shlib-undefined"]
    options += ["--trace"] if tracing else []
    return build_simulator(sources, top, options, optimization="-O1", libraries=config.libs_dir)


def _embedding_environment() -> dict[str, str]:
    """What cocotb needs to start this same Python inside the simulator."""
    libpython = find_libpython.find_libpython()
    if libpython is None:
        raise AccelcError("cocotb needs Python's shared library: install libpython, or use --backend rtl")
    library_path = [str(config.libs_dir), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return {
        "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "LD_LIBRARY_PATH": os.pathsep.join(library_path),
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
        "COCOTB_ANSI_OUTPUT": "0",
    }
