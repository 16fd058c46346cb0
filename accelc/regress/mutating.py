"""Runs CI's cases on a copy of the source that has one deliberate bug."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from accelc.errors import CheckFailed
from accelc.regress.cases import CASES_OF_AN_ARCHITECTURE, QUICK
from accelc.regress.mutations import MUTATIONS
from accelc.regress.sources import copy_source
from accelc.sim.tools import find_verilator

LONGEST_REASON = 150


def _first_failure(folder: Path, changes_rtl: bool = False) -> str | None:
    """Only a failed check counts: a mutant that crashes has tested nothing."""
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    # The smallest architecture goes first, since its simulator is the quickest to build.
    cases = sorted(QUICK, key=lambda case: case < CASES_OF_AN_ARCHITECTURE)
    command = [sys.executable, "-P", "-m", "accelc.regress", "replay", *map(str, cases)]
    if changes_rtl:
        command.append("--unoptimized")
        # The user's cache is never emptied, so these simulators stay out of it.
        environment["ACCELC_CACHE"] = str(folder / "cache")
        environment["PATH"] = os.pathsep.join([str(find_verilator().path.parent), *os.get_exec_path()])
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode == 0:
        return None
    reason = re.search(r"^error: (?!verilator|make)(.*)", process.stderr, re.MULTILINE)
    if not reason or process.returncode != CheckFailed.exit_status:
        raise CheckFailed(f"the copy of the source does not run:\n{process.stderr}")
    case = re.findall(r"^Case (\d+)$", process.stdout, re.MULTILINE)[-1]
    return f"case {case}, {reason[1][:LONGEST_REASON]}"


def try_mutations(names: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each name, with the failure that caught it."""
    with tempfile.TemporaryDirectory(prefix="accelc-") as scratch:
        folder = Path(scratch)
        package = copy_source(folder)
        if failure := _first_failure(folder):
            raise CheckFailed(f"the source fails without a mutation, in {failure}")
        for name in names:
            file = package / MUTATIONS[name].path
            original = file.read_text(encoding="utf-8")
            file.write_text(MUTATIONS[name].applied_to(original), encoding="utf-8")
            yield name, _first_failure(folder, MUTATIONS[name].path.startswith("hw/"))
            file.write_text(original, encoding="utf-8")
