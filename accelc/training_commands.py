"""The command line of the training flow."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

import accelc
from accelc.command import PATH, Command, Result, reports
from accelc.models.training.recipe import FINE_TUNING, Recipe

RECIPE_OPTIONS = {
    "epochs": (int, "Passes over the training split."),
    "batch": (int, "Images in a step."),
    "learning_rate": (float, "At its peak."),
    "sparsity": (float, "The weight of the L1 penalty on BatchNorm scales; 0 after pruning."),
    "start_size": (int, "Start on images this small, and grow them to --size."),
    "freeze": (int, "Keep the weights of this many stages at the backbone's start."),
    "mosaic": (float, "The share of samples that join four images."),
    "validate_every": (int, "Epochs between scores."),
    "seed": (int, "Of new weights, and of the samples."),
}


def _defaults(name: str) -> str:
    new, tuned = getattr(Recipe(), name), getattr(FINE_TUNING, name)
    return "" if new is None else f"  [default: {new}{f'; {tuned} to fine-tune' * (tuned != new)}]"


def shape_options(command: Command) -> Command:
    for option in (
        click.option("--blocks", type=int, help="kpa-vit's attention blocks of each kind.  [default: 1]"),
        click.option("--heads", type=int, help="kpa-vit's heads in each attention block.  [default: 4]"),
        click.option("--scale", metavar="n|s|m|l", help="msam-yolov5's size.  [default: n]"),
    ):
        command = option(command)
    return command


def trains(folder: str) -> Callable[[Command], Command]:
    """The options of every command that trains. Those that are not given are left to the API."""

    def decorate(function: Command) -> Command:
        @wraps(function)
        def command(**arguments: Any) -> Any:
            return function(**{name: value for name, value in arguments.items() if value is not None})

        options = [
            click.option(
                "-o", "--output", type=PATH, default=folder, show_default=True, help="The run's folder."
            ),
            click.option(
                "--size", type=int, help="The side of the model's input.  [default: the model's own]"
            ),
            *(
                click.option("--" + name.replace("_", "-"), type=kind, help=text + _defaults(name))
                for name, (kind, text) in RECIPE_OPTIONS.items()
            ),
        ]
        decorated = reports(command)
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


@click.command()
@click.argument("network")
@click.argument("data", type=PATH, metavar="DATA.yaml|FOLDER")
@click.option("--from", "source", type=PATH, help="A checkpoint or an exported model to fine-tune.")
@click.option("--attention", metavar="ecsnet|eca|se|cbam", help="In ecsmv3-yolo.  [default: ecsnet]")
@click.option("--width", type=float, help="Scale every layer's channels.")
@shape_options
@click.option(
    "--pretrained/--no-pretrained",
    default=None,
    help="Start ecsmv3-yolo's backbone from ImageNet weights.  [default: yes]",
)
@trains("runs/train")
def train(**arguments: Any) -> Result:
    """Train NETWORK, such as ecsmv3-yolo, on labelled images. The same command resumes a run."""
    return accelc.train(**arguments)


@click.command()
@click.argument("checkpoint", type=PATH)
@click.argument("data", type=PATH, metavar="DATA.yaml")
@trains("runs/normalize")
def normalize(**arguments: Any) -> Result:
    """Replace each 5x5 convolution of CHECKPOINT by two 3x3, and fine-tune."""
    return accelc.normalize(**arguments)


@click.command()
@click.argument("checkpoint", type=PATH)
@click.argument("data", type=PATH, metavar="DATA.yaml")
@click.option("--threshold", type=float, help="Remove channels whose BatchNorm scale is below this.")
@click.option("--ratio", type=float, help="Remove this share of the channels, smallest scales first.")
@click.option("--target-ms", type=float, help="Remove channels until a frame takes this long.")
@click.option("--board", default="ax7z020", show_default=True, metavar="NAME", help="For --target-ms.")
@click.option("--arch", type=PATH, help="An architecture file, instead of the board's default.")
@trains("runs/prune")
def prune(**arguments: Any) -> Result:
    """Remove channels from CHECKPOINT, and fine-tune."""
    return accelc.prune(**arguments)


TRAINING_COMMANDS = (train, normalize, prune)
