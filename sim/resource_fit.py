"""Fits the resource model to Yosys runs: `python -m accelc.sim.resource_fit`, after a change to the RTL."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from accelc.boards import resource_model
from accelc.boards.resource_model import FITTED, JOINED, UNITS, bank_slices, estimate_resources
from accelc.compiler.explore.folder import architecture_name
from accelc.compiler.files import replacing, write_text
from accelc.compiler.listings import table
from accelc.errors import AccelcError, CheckFailed, exiting_on_error
from accelc.sim.resource_runs import COMPONENTS, CORE, RUNS, Measurement, load_measurements, measure

TOLERANCE = 0.1
TITLES = {
    "dsp": "DSP48E1",
    "bram36": "BRAM36",
    "lut": "LUT",
    "lut_memory": "LUT as memory",
    "ff": "Flip-flops",
}


def _solve(unit: str, runs: Sequence[Measurement], targets: Sequence[float]) -> dict[str, float]:
    """The weights of the unit's terms, by least squares."""
    terms = [UNITS[unit](measurement.run.architecture).terms for measurement in runs]
    matrix = np.array([list(row.values()) for row in terms], float)
    if not terms or np.linalg.matrix_rank(matrix) < matrix.shape[1]:
        raise AccelcError(f"the runs cannot tell the terms of {unit} apart: add to RUNS, and synthesize them")
    weights = np.linalg.lstsq(matrix, np.array(targets, float))[0]
    return {term: round(float(weight), 2) + 0.0 for term, weight in zip(terms[0], weights, strict=True)}


def _delays(runs: Sequence[Measurement]) -> list[float]:
    """For each number of slices in a bank: the slowest run up to the next number that was synthesized."""
    slices = [
        bank_slices(item.run.architecture) if item.run.unit in ("chassis", CORE) else 1 for item in runs
    ]
    ceilings = (min(own for own in slices if own >= count) for count in range(1, max(slices) + 1))
    return [
        max(item.used.logic_delay_ns for item, own in zip(runs, slices, strict=True) if own <= ceiling)
        for ceiling in ceilings
    ]


def fit(measurements: Sequence[Measurement]) -> dict[str, Any]:
    """Each unit from its own runs. Then whole cores show what synthesis removes where the units meet."""
    usable = [measurement for measurement in measurements if not measurement.run.held_out]
    runs = {unit: [item for item in usable if item.run.unit == unit] for unit in (*COMPONENTS, CORE)}
    weights: dict[str, Any] = {
        "format_version": resource_model.FORMAT_VERSION,
        "logic_delay_ns": _delays(usable),
    }
    for column in FITTED:
        weights[column] = {
            unit: _solve(unit, runs[unit], [getattr(item.used, column) for item in runs[unit]])
            for unit in COMPONENTS
        } | {JOINED: _solve(JOINED, runs[CORE], [0] * len(runs[CORE]))}
    apart = [(item.used, estimate_resources(item.run.architecture, weights)) for item in runs[CORE]]
    for column in FITTED:
        gaps = [getattr(whole, column) - getattr(units, column) for whole, units in apart]
        weights[column][JOINED] = _solve(JOINED, runs[CORE], gaps)
    return weights


def estimated(measurement: Measurement, weights: Mapping[str, Any]) -> dict[str, float]:
    unit, architecture, _ = measurement.run
    return vars(estimate_resources(architecture, weights, UNITS if unit == CORE else [unit]))


def misses(measurements: Sequence[Measurement], weights: Mapping[str, Any]) -> list[str]:
    """Where DSPs or block RAMs are not exact, or a whole core's fitted columns are off by over TOLERANCE."""
    found = []
    for measurement in measurements:
        unit, architecture, _ = measurement.run
        estimate = estimated(measurement, weights)
        for column in TITLES if unit == CORE else TITLES.keys() - FITTED:
            used = getattr(measurement.used, column)
            if abs(estimate[column] - used) > TOLERANCE * used * (column in FITTED):
                name = f"the {unit} of {architecture_name(architecture)}"
                found.append(f"{name} has {used:g} {column}, not {estimate[column]:g}")
    return found


def _errors(measurements: Sequence[Measurement], weights: Mapping[str, Any]) -> str:
    rows = []
    for measurement in measurements:
        unit, architecture, held_out = measurement.run
        row: list[str | float] = ["held out" if held_out else unit, architecture_name(architecture)]
        for column in FITTED:
            used = getattr(measurement.used, column)
            row += [used, 100 * (estimated(measurement, weights)[column] / used - 1)]
        rows.append([*row, f"{measurement.used.logic_delay_ns:.2f}"])
    return table(
        ["run", "architecture", *(text for name in FITTED for text in (name, "error %")), "ns"], rows
    )


def draw(measurements: Sequence[Measurement], weights: Mapping[str, Any], path: Path) -> None:
    kinds: dict[str, tuple[list[Measurement], dict[str, Any]]] = {
        "a unit, in the fit": (
            [item for item in measurements if item.run.unit != CORE],
            {"c": "0.6", "s": 12},
        ),
        "a core, in the fit": (
            [item for item in measurements if item.run.unit == CORE and not item.run.held_out],
            {"c": "tab:blue", "s": 24},
        ),
        "a core, held out": (
            [item for item in measurements if item.run.held_out],
            {"c": "tab:red", "marker": "x"},
        ),
    }
    figure = Figure(figsize=(14, 3.4), layout="constrained")
    for axes, (column, title) in zip(figure.subplots(1, len(TITLES)), TITLES.items(), strict=True):
        ends = np.array([0, 1.05 * max(getattr(item.used, column) for item in measurements)])
        if column in FITTED:
            band = ends * (1 - TOLERANCE), ends * (1 + TOLERANCE)
            axes.fill_between(ends, *band, color="0.92", label=f"within {TOLERANCE:.0%}")
        axes.plot(ends, ends, color="0.5", linewidth=0.6)
        for label, (items, style) in kinds.items():
            measured = [getattr(item.used, column) for item in items]
            axes.scatter(measured, [estimated(item, weights)[column] for item in items], label=label, **style)
        axes.set(title=title, xlabel="synthesized by Yosys", xlim=ends, ylim=ends)
        axes.locator_params(nbins=4)
    figure.axes[0].set_ylabel("estimated")
    figure.legend(*figure.axes[-1].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)


@click.command()
@click.option(
    "--synthesize",
    "units",
    multiple=True,
    type=click.Choice([*COMPONENTS, CORE, "nothing"]),
    help="Bring only these runs up to date.  [default: all]",
)
@click.option("--plot", type=click.Path(path_type=Path), default="docs/resources.png", show_default=True)
def main(units: Sequence[str], plot: Path) -> None:
    """Synthesize the runs whose Verilog has changed, fit the model's weights, and draw its errors."""
    with exiting_on_error():
        runs = [run for run in RUNS if not units or run.unit in units]
        list(tqdm(measure(runs), total=len(runs), unit="run"))
        measurements = load_measurements()
        weights = fit(measurements)
        write_text(resource_model.WEIGHTS_FILE, json.dumps(weights, indent=1) + "\n")
        draw(measurements, weights, plot)
        click.echo(_errors(measurements, weights))
        if found := misses(measurements, weights):
            raise CheckFailed(f"correct the counts or the terms in resource_model.py: {'; '.join(found)}")


if __name__ == "__main__":
    main()
