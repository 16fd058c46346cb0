"""The command lines of `estimate` and `sweep`."""

from collections.abc import Sequence
from typing import Any

import click

import accelc
from accelc.command import (
    PATH,
    Result,
    arch_option,
    board_option,
    engines_option,
    input_shape_option,
    reports,
)


@click.command()
@click.argument("model", type=PATH)
@board_option
@arch_option
@input_shape_option
@engines_option
@click.option("-o", "--report", type=PATH, metavar="FILE.html", help="Write a report with figures.")
@reports
def estimate(**arguments: Any) -> Result:
    """Estimate the latency and resources of MODEL, an ONNX file."""
    return accelc.estimate(**arguments)


def _ranges(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    ranges = {}
    for name, equals, values in (text.partition("=") for text in texts):
        name = name.strip().lower().replace("-", "_")
        if not equals or name in ranges:
            raise click.BadParameter("give it once for each parameter, as in array_outputs=8..32.")
        ranges[name] = values
    return ranges


@click.command()
@click.argument("models", type=PATH, nargs=-1, required=True, metavar="MODEL...")
@board_option
@click.option("-o", "--output", type=PATH, default="sweep", show_default=True, help="The folder for results.")
@click.option(
    "--range",
    "ranges",
    multiple=True,
    metavar="NAME=VALUES",
    callback=_ranges,
    help="A parameter to vary, over 8,16 or 8..32 or 64..512:64 or true,false; once for each.  "
    "[default: a space that suits the board]",
)
@arch_option
@input_shape_option
@engines_option
@click.option(
    "--confirm", type=click.IntRange(0), default=0, metavar="N", help="Run the best N through RTL and Yosys."
)
@click.option("--scheduler", metavar="ADDRESS", help="A Dask cluster to run on, instead of local processes.")
@click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Local processes.  [default: one a core]"
)
@reports
def sweep(**arguments: Any) -> Result:
    """Find the best architectures for one or more ONNX files."""
    return accelc.sweep(**arguments)
