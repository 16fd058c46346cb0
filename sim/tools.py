"""Finds Verilator and Yosys, or installs them from conda-forge into the user's cache.

`python -m accelc.sim.tools` does that for both, and prints what it found.
"""

import asyncio
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from accelc.errors import AccelcError, CheckFailed, InputError
from accelc.sim.cache import cache_folder, locked

OLDEST_VERSIONS = {"verilator": (5, 36), "yosys": (0, 60)}
INSTALLED_PACKAGES = {"verilator": "verilator=5.052", "yosys": "yosys=0.69"}
ERROR_LINES_SHOWN = 25


@dataclass(frozen=True)
class Tool:
    path: Path
    version: str

    def run(self, arguments: Sequence[str], folder: Path) -> str:
        return self.run_beside([str(self.path), *arguments], folder)

    def run_beside(self, command: Sequence[str], folder: Path) -> str:
        """Runs a command that may need the programs installed with this tool, and returns its output."""
        environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
        environment["PATH"] = os.pathsep.join([str(self.path.parent), *os.get_exec_path()])
        try:
            process = subprocess.run(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
        except FileNotFoundError as error:
            raise AccelcError(f"{self.path.name} needs `{command[0]}`: install it") from error
        if process.returncode:
            ending = "\n".join(process.stdout.splitlines()[-ERROR_LINES_SHOWN:])
            raise CheckFailed(f"{Path(command[0]).name} failed with status {process.returncode}:\n{ending}")
        return process.stdout


def find_verilator() -> Tool:
    return _find("verilator")


def find_yosys() -> Tool:
    return _find("yosys")


@functools.cache
def _find(name: str) -> Tool:
    on_path = shutil.which(name)
    if on_path and (tool := _if_suitable(name, Path(on_path).resolve())):
        return tool
    prefix = cache_folder() / "tools" / INSTALLED_PACKAGES[name].replace("=", "-")
    # A conda prefix cannot be moved into place, so a marker says that it is complete.
    complete = prefix / ".complete"
    if not complete.exists():
        with locked(prefix):
            if not complete.exists():
                _install(name, prefix)
                complete.touch()
    if tool := _if_suitable(name, prefix / "bin" / name):
        return tool
    raise AccelcError(f"the {name} in {prefix} does not run: delete that folder to install it again")


def _if_suitable(name: str, path: Path) -> Tool | None:
    try:
        banner = Tool(path, "").run(["--version"], path.parent).strip()
    except AccelcError:
        return None
    found = re.search(rf"^{name} (\d+)\.(\d+).*", banner, re.IGNORECASE | re.MULTILINE)
    if found and (int(found[1]), int(found[2])) >= OLDEST_VERSIONS[name]:
        return Tool(path, found[0])
    return None


def _install(name: str, prefix: Path) -> None:
    if re.search(r"\s", str(prefix)):
        raise InputError(
            f"{name} cannot run from {prefix}: set ACCELC_CACHE to a folder whose path has no spaces"
        )

    import rattler

    async def solve_and_link() -> None:
        records = await rattler.solve(
            ["conda-forge"], [INSTALLED_PACKAGES[name]], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)

    print(f"Installing {name} from conda-forge into {prefix}", file=sys.stderr)
    try:
        asyncio.run(solve_and_link())
    except Exception as error:  # rattler's exceptions share no base class
        raise AccelcError(
            f"cannot install {name} from conda-forge ({error}). Check the network, or put "
            f"{INSTALLED_PACKAGES[name].replace('=', ' ')} on PATH."
        ) from error


if __name__ == "__main__":
    try:
        for found_tool in (find_verilator(), find_yosys()):
            print(f"{found_tool.version}: {found_tool.path}")
    except AccelcError as failure:
        sys.exit(f"error: {failure}")
