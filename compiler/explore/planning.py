"""A sweep's unit of work, which a Dask worker does with nothing but its arguments."""

import hashlib
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

from accelc.boards.board import Board
from accelc.compiler.schedule.network import Engines
from accelc.compiler.schedule.plan import plan_schedules
from accelc.errors import InputError
from accelc.golden.graph import Graph
from accelc.hw.architecture import Architecture

COMPILER = ("golden", "hw", "boards", "compiler")

Outcome = int | str
"""A model's cycles on one architecture, or why it cannot be scheduled there."""


@cache
def code_digest(packages: tuple[str, ...] = COMPILER) -> str:
    """Of the source of some of accelc's packages, wherever they are installed."""
    hasher = hashlib.sha256()
    for package in packages:
        folder = Path(import_module(f"accelc.{package}").__path__[0])
        files = (path for path in folder.rglob("*") if path.suffix in (".py", ".h", ".cpp"))
        for path in sorted(files, key=Path.as_posix):
            hasher.update(path.read_text(encoding="utf-8").encode())
    return hasher.hexdigest()


def require_code(digest: str) -> None:
    if digest != code_digest():
        raise InputError("a Dask worker has another version of accelc: install this one on every worker")


def plan_batch(
    graphs: Sequence[Graph], architectures: Sequence[Architecture], board: Board, engines: Engines, code: str
) -> list[Outcome]:
    """`graphs` are one model's programs. `code` is the digest of the code that asks."""
    require_code(code)
    cycles = [0] * len(architectures)
    try:
        for graph in graphs:
            plans = plan_schedules(graph, architectures, board, engines)
            cycles = [earlier + plan.estimated_cycles for earlier, plan in zip(cycles, plans, strict=True)]
    except InputError as error:
        if len(architectures) == 1:
            return [str(error)]
        return [plan_batch(graphs, [alone], board, engines, code)[0] for alone in architectures]
    return list(cycles)
