"""The command line. Each command calls one function of the API, and its options are that function's."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import accelc
from accelc.command import (
    PATH,
    Commands,
    Result,
    arch_option,
    board_option,
    engines_option,
    input_shape_option,
    parse_sizes,
    reports,
    takes_image_options,
)
from accelc.exploring_commands import estimate, sweep
from accelc.models.networks import NETWORKS
from accelc.monitor_command import monitor
from accelc.training_commands import TRAINING_COMMANDS, shape_options


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="accelc")
def main() -> None:
    """Compile an ONNX vision network into a verified Zynq-7020 accelerator."""


for training_command in TRAINING_COMMANDS:
    main.add_command(training_command)
main.add_command(estimate)
main.add_command(monitor)

bitstream_option = click.option(
    "--bitstream", type=PATH, help="For a board.  [default: BUILD/vivado/accelc.bit]"
)
main.add_command(sweep)


@main.command("compile")
@click.argument("model", type=PATH)
@board_option
@click.option("-o", "--output", type=PATH, default="build", show_default=True, help="The build folder.")
@click.option("--calib", type=PATH, help="A folder of images, a data-set YAML, a .npy or an .npz.")
@arch_option
@input_shape_option
@engines_option
@click.option("--min-sqnr", default=20.0, show_default=True, metavar="DB", help="Fail below this accuracy.")
@click.option("--dump", type=PATH, help="A folder for the result of each stage.")
@click.option("--allow-oversize", is_flag=True, help="Accept an architecture that is estimated not to fit.")
@reports
@takes_image_options
def compile_command(**arguments: Any) -> Result:
    """Compile MODEL, an ONNX file, into a build folder."""
    return accelc.compile(**arguments)


@main.command()
@click.argument("build", type=PATH)
@click.argument("inputs", type=PATH, metavar="INPUT")
@click.option("--backend", default="golden", show_default=True, metavar="golden|rtl|cocotb|board")
@bitstream_option
@click.option("-o", "--output", type=PATH, help="An .npz for the model's outputs.")
@click.option("--confidence", type=click.FloatRange(0, 1), default=0.25, show_default=True, help="Of a box.")
@click.option(
    "--results", type=PATH, default="results", show_default=True, help="The folder to draw boxes into."
)
@reports
@takes_image_options
def run(**arguments: Any) -> Result:
    """Run BUILD on an image, a folder, a video, a .npy or an .npz."""
    return accelc.run(**arguments, keep_outputs=False)


@main.command()
@click.argument("build", type=PATH)
@click.argument("inputs", type=PATH, metavar="[INPUT]", required=False)
@click.option("--backend", type=click.Choice(["rtl", "cocotb"]), default="rtl", show_default=True)
@click.option("--float", "against_float", is_flag=True, help="Also list each layer's SQNR against float.")
@click.option("--profile", is_flag=True, help="List each layer's cycles, and write a timeline for Perfetto.")
@click.option("--waveform", type=PATH, help="A VCD file to write for the first frame.")
@reports
@takes_image_options
def verify(**arguments: Any) -> Result:
    """Check BUILD's RTL against golden, and measure its latency."""
    return accelc.verify(**arguments)


@main.command()
@click.argument("build", type=PATH)
@bitstream_option
@reports
def selftest(**arguments: Any) -> Result:
    """On a board, check the registers, DDR, and a frame that BUILD stores."""
    return accelc.selftest(**arguments)


@main.command()
@click.argument("build", type=PATH)
@reports
def synth(build: Path) -> Result:
    """Synthesize BUILD with Yosys, and check that it fits."""
    return accelc.synth(build)


@main.command("eval")
@click.argument("model", type=PATH, metavar="MODEL.onnx|BUILD")
@click.argument("data", type=PATH)
@click.option("--split", default="val", show_default=True)
@input_shape_option
@reports
@takes_image_options
def eval_command(**arguments: Any) -> Result:
    """Measure mAP or top-1 on DATA, a data-set YAML or class folders."""
    return accelc.evaluate(**arguments)


@dataclass(frozen=True)
class Exported:
    path: Path
    random: bool

    def as_json(self) -> dict[str, Any]:
        return {"model": str(self.path)}

    def describe(self) -> str:
        return (
            f"Wrote {self.path}{', with random weights' * self.random}\n"
            f"Next:\n  accelc compile {shlex.quote(str(self.path))} --board ax7z020"
        )


def _size(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    sides = parse_sizes(text)
    if len(sides) > 2:
        raise click.BadParameter("give a side, or height and width: 416 or 320x640.")
    return sides[0], sides[-1]


@main.command()
@click.argument("name", metavar="NAME|CHECKPOINT")
@click.option("-o", "--output", "path", type=PATH, required=True, help="The ONNX file to write.")
@click.option("--keep", type=float, help="Prune to this share of the channels.")
@click.option("--size", metavar="SIDE|HxW", callback=_size, help="Of the input.")
@click.option("--width", default=1.0, show_default=True, help="Scale every layer's channels.")
@shape_options
@click.option("--seed", default=0, show_default=True, help="Of the weights.")
@click.option("--calib", type=PATH, help="Images for a checkpoint's ranges.  [default: its training data]")
@click.option("--float16", is_flag=True, help="Store a checkpoint's weights in half the bytes.")
@reports
def export(**arguments: Any) -> Result:
    """Write a checkpoint, or one of accelc's own networks, such as ecsmv3-yolo, as ONNX."""
    return Exported(accelc.export(**arguments), random=arguments["name"].lower() in NETWORKS)
