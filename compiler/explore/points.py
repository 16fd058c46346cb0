"""A sweep's points, and their Pareto front."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from accelc.boards.board import Board
from accelc.boards.resources import Resources
from accelc.compiler.explore.planning import Outcome

COSTS = ("dsp", "bram36", "lut", "ff")
"""What the front weighs against latency."""


@dataclass(frozen=True)
class Confirmation:
    """A point on the RTL and in Yosys."""

    cycles_by_model: tuple[int, ...]
    mismatches: int
    resources: Resources
    failures: tuple[str, ...]


@dataclass(frozen=True)
class Point:
    board: Board
    """With the point's architecture."""
    arch: Path
    outcomes: tuple[Outcome, ...]
    """For each model."""
    resources: Resources
    misfit: str | None
    pareto: bool = False
    confirmation: Confirmation | None = None

    @property
    def name(self) -> str:
        return self.arch.stem

    @property
    def cycles_by_model(self) -> list[int | None]:
        return [None if isinstance(outcome, str) else outcome for outcome in self.outcomes]

    @property
    def cycles(self) -> int | None:
        """Of one frame of each model. None if one of them cannot be scheduled."""
        cycles = self.cycles_by_model
        return None if None in cycles else sum(filter(None, cycles))

    @property
    def latency_ms(self) -> float | None:
        return self.milliseconds(self.cycles)

    def milliseconds(self, cycles: int | None) -> float | None:
        return None if cycles is None else self.board.milliseconds(cycles)

    @property
    def problem(self) -> str | None:
        refusals = (outcome for outcome in self.outcomes if isinstance(outcome, str))
        return next(refusals, self.misfit)

    @property
    def fits(self) -> bool:
        """It fits the chip, and every model fits it."""
        return self.problem is None

    @property
    def chip_share(self) -> float:
        """Of the budget that it uses most of."""
        budget = self.board.budget
        share: float = max(getattr(self.resources, cost) / getattr(budget, cost) for cost in COSTS)
        return share

    @property
    def objectives(self) -> tuple[float, ...]:
        return self.latency_ms or float("inf"), *(getattr(self.resources, cost) for cost in COSTS)

    def figures(self) -> dict[str, Any]:
        return {
            "cycles": self.cycles,
            "latency_ms": self.latency_ms,
            **asdict(self.resources),
            "fits": self.fits,
            "pareto": self.pareto,
        }

    def confirmed_figures(self) -> dict[str, Any]:
        if (confirmation := self.confirmation) is None:
            return {}
        cycles = sum(confirmation.cycles_by_model)
        return {
            "simulated_cycles": cycles,
            "simulated_latency_ms": self.milliseconds(cycles),
            "mismatches": confirmation.mismatches,
            **{f"synthesized_{column}": used for column, used in asdict(confirmation.resources).items()},
            "confirmed": not confirmation.failures,
        }

    def as_json(self) -> dict[str, Any]:
        return self.figures() | {
            "arch": str(self.arch),
            "architecture": asdict(self.board.architecture),
            "cycles_by_model": self.cycles_by_model,
            "problem": self.problem,
            **self.confirmed_figures(),
        }


def undominated(objectives: Sequence[Sequence[float]]) -> list[bool]:
    """For each row: whether no other is as small in every column, and smaller in one."""
    rows = np.array(objectives, float)
    kept = np.zeros(len(rows), bool)
    front = rows[:0]
    # In this order, whatever dominates a row comes before it.
    for index in sorted(range(len(rows)), key=lambda index: tuple(objectives[index])):
        row = rows[index]
        if not ((front <= row).all(axis=1) & (front < row).any(axis=1)).any():
            kept[index], front = True, np.vstack([front, row])
    return [bool(mark) for mark in kept]
