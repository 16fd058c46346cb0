"""Builds a simulator from Verilog and C++ with Verilator, once for each set of sources."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from accelc.errors import InputError
from accelc.hw.verilog_text import without_memory_contents
from accelc.sim.cache import cache_folder, cached, digest
from accelc.sim.tools import find_verilator

SIMULATOR = "simulator"
RESET_CYCLES = 64
"""Long enough for reset values to flow through pipelines that have no reset of their own."""
COMMON_OPTIONS = (
    *("--cc", "--exe", "--prefix", "Vtop", "--Mdir", ".", "-o", SIMULATOR, "--timescale", "1ns/1ps"),
    *("--x-initial", "unique", "--x-assign", "fast", "--no-timing", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
)

_ZEROED_REGISTER = re.compile(r"^(\s*reg .*) = \d+'h0+;$", re.MULTILINE)


def read_verilog(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def without_zero_power_up(verilog: str) -> str:
    """Drops Amaranth's default power-up values, so that Verilator starts that state at random.

    A frame finds whatever the one before left in memories and in registers without a reset.
    """
    return _ZEROED_REGISTER.sub(r"\1;", without_memory_contents(verilog))


def random_state_arguments(seed: int) -> list[str]:
    # Verilator reads seed 0 as "differ on every run".
    return ["+verilator+rand+reset+2", f"+verilator+seed+{seed % (2**31 - 2) + 1}"]


def build_simulator(
    sources: Mapping[str, str],
    top: str,
    options: Sequence[str],
    *,
    optimization: str,
    libraries: Path | None = None,
) -> Path:
    """Returns the executable. `sources` maps file names to text; `libraries` is linked as ./libraries."""
    verilator = find_verilator()
    toolchain = (verilator.version, str(verilator.path), *COMMON_OPTIONS, *options)

    def build(entry: Path) -> None:
        print(f"Building the simulator of {top} with Verilator (once for this design)", file=sys.stderr)
        # Verilator's makefile refuses paths with spaces, so it sees only plain names in a scratch folder.
        with tempfile.TemporaryDirectory(prefix="accelc-") as scratch:
            folder = Path(scratch)
            for name, text in sources.items():
                (folder / name).write_text(text, encoding="utf-8")
            if libraries:
                (folder / "libraries").symlink_to(libraries)
            inputs = [name for name in sources if not name.endswith(".h")]
            verilator.run([*COMMON_OPTIONS, *options, "--top-module", top, *inputs], folder)
            _compile(folder, optimization, runtime_key=digest(*toolchain))
            shutil.copy(folder / SIMULATOR, entry)

    key = digest(*toolchain, top, optimization, *sources, *sources.values())
    return cached("simulators", key, build) / SIMULATOR


def _compile(folder: Path, optimization: str, runtime_key: str) -> None:
    """Verilator's own runtime takes longer to compile than a small design, so designs share its objects."""
    for shared in (cache_folder() / "runtimes" / runtime_key).glob("*.o"):
        shutil.copy(shared, folder)
    jobs = f"-j{os.cpu_count()}"
    find_verilator().run_beside(["make", "-s", jobs, "-f", "Vtop.mk", f"OPT_FAST={optimization}"], folder)

    def keep_runtime(entry: Path) -> None:
        for compiled in folder.glob("verilated*.o"):
            shutil.copy(compiled, entry)

    cached("runtimes", runtime_key, keep_runtime)
