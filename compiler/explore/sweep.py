"""Estimates every architecture of a space for some models."""

import hashlib
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from tqdm import tqdm

from accelc.boards.board import Board
from accelc.boards.resource_model import estimate_resources
from accelc.compiler.explore.cluster import Batch, running
from accelc.compiler.explore.folder import SweepFolder, journal_key
from accelc.compiler.explore.planning import code_digest
from accelc.compiler.explore.points import Point, undominated
from accelc.compiler.explore.results import Sweep
from accelc.compiler.explore.workload import Workload
from accelc.compiler.graph_file import save_graph
from accelc.compiler.schedule.network import Engines
from accelc.compiler.schedule.plan import engine_shape
from accelc.hw.architecture import Architecture

LARGEST_BATCH = 12
LOG_SECONDS = 5
"""Between reports of progress, where they go to a file."""


def _graphs_digest(workload: Workload) -> str:
    """Of what the scheduler sees, since an ONNX file can keep its weights in others."""
    hasher = hashlib.sha256()
    with tempfile.TemporaryDirectory(prefix="accelc-") as scratch:
        for graph in workload.graphs:
            save_graph(graph, file := Path(scratch) / "graph.npz")
            hasher.update(file.read_bytes())
    return hasher.hexdigest()


class Sweeper:
    def __init__(
        self, workloads: Sequence[Workload], board: Board, engines: Engines, folder: SweepFolder
    ) -> None:
        self.workloads, self.board, self.engines, self.folder = tuple(workloads), board, engines, folder
        self._digests = {workload: _graphs_digest(workload) for workload in workloads}

    def key(self, workload: Workload, architecture: Architecture) -> str:
        board = self.board.with_architecture(architecture)
        return journal_key(code_digest(), self._digests[workload], board, self.engines)

    def _unfinished(self, architectures: Sequence[Architecture]) -> list[Batch]:
        """Batches of architectures between which the scheduler shares the most work."""
        alike = defaultdict(list)
        for architecture in sorted(architectures, key=attrgetter("scratchpad_kib", "axi_ports", "clock_mhz")):
            for workload in self.workloads:
                if self.key(workload, architecture) not in self.folder.results:
                    alike[workload, engine_shape(architecture)].append(architecture)
        batches = (
            Batch(workload, group[start : start + LARGEST_BATCH])
            for (workload, _), group in alike.items()
            for start in range(0, len(group), LARGEST_BATCH)
        )
        # Narrow arrays take longest to plan, and a long batch at the end would leave the other workers idle.
        return sorted(batches, key=lambda batch: batch.architectures[0].array_outputs)

    def _point(self, architecture: Architecture) -> Point:
        board, file = self.board.with_architecture(architecture), self.folder.write_architecture(architecture)
        outcomes = tuple(self.folder.results[self.key(workload, architecture)] for workload in self.workloads)
        return Point(board, file, outcomes, estimate_resources(architecture), board.misfit)

    def run(
        self,
        architectures: Sequence[Architecture],
        scheduler: str | None,
        workers: int | None,
        progress: bool,
    ) -> Sweep:
        batches = self._unfinished(architectures)
        if batches:
            total = len(architectures) * len(self.workloads)
            with (
                running(batches, self.board, self.engines, scheduler, workers) as results,
                tqdm(
                    desc="sweep",
                    total=total,
                    initial=total - sum(len(batch.architectures) for batch in batches),
                    unit="plan",
                    smoothing=0,
                    mininterval=0 if sys.stderr.isatty() else LOG_SECONDS,
                    disable=not progress,
                ) as bar,
            ):
                for batch, outcomes in results:
                    keys = (self.key(batch.workload, architecture) for architecture in batch.architectures)
                    self.folder.record(dict(zip(keys, outcomes, strict=True)))
                    bar.update(len(outcomes))
        points = sorted(map(self._point, architectures), key=lambda point: (not point.fits, point.objectives))
        for index, mark in enumerate(undominated([point.objectives for point in points if point.fits])):
            points[index] = replace(points[index], pareto=mark)
        planned = {architecture for batch in batches for architecture in batch.architectures}
        return Sweep(self.workloads, self.board, self.folder.path, tuple(points), len(points) - len(planned))
