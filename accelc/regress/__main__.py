"""`python -m accelc.regress run|replay|mutations|netlist`."""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from accelc.boards.board import select_board
from accelc.command import PATH
from accelc.core_cache import core_verilog
from accelc.errors import CheckFailed, exiting_on_error
from accelc.regress.campaign import Campaign
from accelc.regress.cases import BOARD, CASES_OF_AN_ARCHITECTURE, FEW_CYCLES, numbered_case, random_case
from accelc.regress.mutating import try_mutations
from accelc.regress.mutations import MUTATIONS
from accelc.sim.core_ports import CORE
from accelc.sim.frame import Stress
from accelc.sim.gate_level import gate_level

LEAST_COVERAGE = 0.95
NUMBER = click.IntRange(min=0)


@click.group()
def commands() -> None:
    """Regressions of the RTL and the scheduler."""


@commands.command()
@click.option("--cases", type=click.IntRange(min=1), default=2000, show_default=True)
@click.option("--first", type=NUMBER, default=0, show_default=True, help="The first case's number.")
@click.option("--coverage/--no-coverage", default=True, help="Measure it on the default architecture.")
@click.option("-o", "--output", type=PATH, default="build/regress", show_default=True)
def run(cases: int, first: int, coverage: bool, output: Path) -> None:
    """Run random networks on random architectures, or go on with an interrupted run."""
    campaign = Campaign(output, range(first, first + cases), coverage)
    campaign.run()
    click.echo(campaign.describe())
    if covered := campaign.write_coverage():
        click.echo(covered.summary())
    click.echo(f"Reports are in {output}")
    if campaign.failures:
        raise CheckFailed(f"{len(campaign.failures):,} cases failed")
    if covered and first == 0 and cases >= CASES_OF_AN_ARCHITECTURE and covered.share < LEAST_COVERAGE:
        raise CheckFailed(f"coverage is below {LEAST_COVERAGE:.0%}: coverage.txt lists the lines")


@commands.command()
@click.argument("numbers", metavar="CASE...", type=NUMBER, nargs=-1, required=True)
@click.option("--waveform", type=PATH, help="A VCD file to write, for the last case.")
@click.option("--unoptimized", is_flag=True, help="Build a slower simulator, in less time.")
def replay(numbers: tuple[int, ...], waveform: Path | None, unoptimized: bool) -> None:
    """Describe and run each CASE, up to the first that fails."""
    for number in numbers:
        click.echo(f"Case {number}")
        case = numbered_case(number)
        click.echo(case.describe())
        click.echo(f"Passed: {case.run(waveform=waveform, optimized=not unoptimized)}")


@commands.command()
@click.argument("names", metavar="[NAME]...", type=click.Choice(list(MUTATIONS)), nargs=-1)
def mutations(names: tuple[str, ...]) -> None:
    """Put each deliberate bug into a copy of the source, and see that CI's cases catch it."""
    survivors = []
    for name, failure in try_mutations(names or list(MUTATIONS)):
        click.echo(f"{name}: {failure or 'NOT CAUGHT'}")
        survivors += [] if failure else [name]
    if survivors:
        raise CheckFailed(f"no case catches {', '.join(survivors)}")
    click.echo(f"All {len(names or MUTATIONS)} were caught")


@commands.command()
@click.option("--cases", type=click.IntRange(min=1), default=20, show_default=True)
@click.option("--arch", type=PATH, help="An architecture file, in place of the board's default.")
def netlist(cases: int, arch: Path | None) -> None:
    """Run small random networks on the netlist that Yosys makes."""
    board = select_board(BOARD, arch)
    architecture = board.architecture
    verilog, cells = gate_level(core_verilog(architecture), CORE)
    click.echo(f"{architecture}\n{', '.join(f'{count:,} {cell}' for cell, count in sorted(cells.items()))}")
    for seed in range(cases):
        case = random_case(np.random.default_rng(seed), board, FEW_CYCLES)
        engines = sorted({layer.engine for layer in case.program.layers})
        outcome = replace(case, stress=Stress(seed)).run(verilog=verilog, optimized=False)
        click.echo(
            f"{outcome.values:7,} values equal golden, in {outcome.cycles:,} cycles: {', '.join(engines)}"
        )


if __name__ == "__main__":
    with exiting_on_error():
        commands()
